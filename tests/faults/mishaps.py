"""A full disk, Ctrl-C and `kill -9`, each striking in the middle of a file's writing."""

import contextlib
import json
import re
import resource
import shutil
import sys
import threading
from pathlib import Path
from unittest import mock

from core import storage

LEASES = ("lease.json", ".crawlmill-lease")


@contextlib.contextmanager
def room_restored():
    """Python would store a cut .pyc file, and keep it."""
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    try:
        with mock.patch.object(sys, "dont_write_bytecode", True):
            yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


def leave_room(size):
    """From now on the kernel refuses to write past this size in any file, whichever library asks."""
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, resource.getrlimit(resource.RLIMIT_FSIZE)[1]))


class Mishaps:
    """In each `next_try`, one strikes at the first kind of file under `folder` that has had none yet."""

    def __init__(self, kind, folder, in_work_files):
        self.kind, self.folder, self.in_work_files = kind, folder, in_work_files
        self.as_killed = folder.with_name(f"{folder.name}-as-killed")
        self.places = []
        self._lock = threading.Lock()

    @contextlib.contextmanager
    def next_try(self):
        self.struck, write = False, storage.DiskFile.write

        def endangered(file, data):
            with self._lock:
                if self._is_due(Path(file.name)):
                    self._strike(lambda: write(file, bytes(data)[: len(data) // 2]))
            return write(file, data)

        with room_restored(), mock.patch.object(storage.DiskFile, "write", endangered):
            yield
        if self.as_killed.exists():
            shutil.rmtree(self.folder)
            self.as_killed.rename(self.folder)

    def _is_due(self, path):
        if self.struck or not path.is_relative_to(self.folder) or "status.json" in path.name:
            return False
        if self.kind != "full disk" and threading.current_thread() is not threading.main_thread():
            return False
        is_work = path.parent.parent.name == "phases"
        if is_work and not self.in_work_files:
            return False
        place = re.sub(r"[0-9a-f]{8,}|\d+", "", str(path.relative_to(self.folder)))
        if is_work or path.parent.name in ("insights", "tokenizer"):
            place = f"{Path(place).parent}{' commit' * bool(re.search(r'[0-9a-f]{5}[.]json[.]', path.name))}"
        self.struck = place not in self.places
        self.places += [place] * self.struck
        return self.struck

    def _strike(self, write_half):
        if self.kind == "full disk":
            leave_room(1)
            return
        write_half()
        if self.kind == "kill -9":  # the next try finds the files as they are now, with nothing tidied
            shutil.copytree(self.folder, self.as_killed, copy_function=_copy_as_left)
        raise KeyboardInterrupt


def _copy_as_left(source, target):
    with contextlib.suppress(FileNotFoundError):  # the status is written meanwhile
        shutil.copy2(source, target)
    if Path(source).name in LEASES:  # its holder has died
        Path(target).write_text(json.dumps(json.loads(Path(target).read_text()) | {"started": 0}))
