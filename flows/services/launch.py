"""The driver's handle on a hosted service."""

import contextlib
import os
import shutil
import signal
import site
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Self

from core.errors import RunError
from core.full_disk import FullDiskError, check_room
from flows.services.host import ADDRESS_FILE, SOCKETS

START_SECONDS = 300


class Service:
    """Starts at once, in the background; `address` waits for it."""

    def __init__(self, name: str, argument: str, environment: dict[str, str]) -> None:
        self.name = name
        self.folder = Path(tempfile.mkdtemp(prefix="crawlmill-"))
        self.sockets = tempfile.mkdtemp(prefix="crawlmill-", dir="/tmp")  # a socket needs a short path
        inherited = {key: value for key, value in os.environ.items() if not key.startswith("PREFECT_")}
        private = {
            "HOME": str(self.folder),
            "TMPDIR": str(self.folder),  # so that what a killed task spilled goes too
            SOCKETS: self.sockets,
            "PYTHONUSERBASE": site.getuserbase(),
            "PYTHONPATH": _python_path(),
        }
        with (self.folder / "log").open("wb") as log:
            self.process = subprocess.Popen(
                [sys.executable, "-m", "flows.services.host", name.lower(), argument],
                cwd=self.folder,
                env=inherited | private | environment,
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                start_new_session=True,  # Ctrl-C reaches the driver alone, which then stops it in order
            )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        try:
            if isinstance(error, Exception) and not isinstance(error, FullDiskError):
                for used in (self.folder, Path(self.sockets)):  # a service without room fails in any way
                    check_room(used.parent)
        finally:
            self._stop()

    def _stop(self) -> None:
        assert self.process.stdin
        self.process.stdin.close()
        self.process.wait()
        with contextlib.suppress(OSError):  # a host that was itself killed has cleaned up nothing
            os.killpg(self.process.pid, signal.SIGKILL)
        for folder in (self.folder, self.sockets):
            shutil.rmtree(folder, ignore_errors=True)

    def check(self) -> None:
        if self.process.poll() is not None:
            raise RunError(f"{self.name} has died. Finished work is kept: repeat the command to resume.")

    def address(self) -> str:
        deadline = time.monotonic() + START_SECONDS
        while not (self.folder / ADDRESS_FILE).exists():
            if self.process.poll() is not None or time.monotonic() > deadline:
                log = (self.folder / "log").read_text(errors="replace").strip().splitlines()
                raise RunError(f"{self.name} did not start. Its last words:\n" + "\n".join(log[-5:]))
            time.sleep(0.05)
        return (self.folder / ADDRESS_FILE).read_text()


def _python_path() -> str:
    """The user's, with relative entries kept meaningful in the private folder."""
    entries = os.environ.get("PYTHONPATH", "").split(os.pathsep)
    return os.pathsep.join(str(Path(entry).resolve()) for entry in entries if entry)
