"""What the fork server imports, once for all its ranks."""

import gc
import os
import threading
from importlib import import_module


def _end_with_parent(parent: int) -> None:
    """The server itself would notice only after the imports."""
    while not _imported.wait(0.1):
        if os.getppid() != parent:
            os._exit(1)


_imported = threading.Event()
_watcher = threading.Thread(target=_end_with_parent, args=(os.getppid(),), daemon=True)
_watcher.start()
gc.disable()  # collecting during these large imports costs a second and frees nothing
try:
    for _name in ("training.launch.rank", "torch._dynamo"):
        import_module(_name)
finally:
    _imported.set()
    _watcher.join()
gc.freeze()  # a rank that walked these objects would copy every page that holds one
gc.enable()
