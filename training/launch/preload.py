"""What the fork server imports, once for all its ranks."""

import gc
from importlib import import_module

gc.disable()  # collecting during these large imports costs a second and frees nothing
for _name in ("training.launch.rank", "torch._dynamo"):
    import_module(_name)
gc.freeze()  # a rank that walked these objects would copy every page that holds one
gc.enable()
