"""One writer for a run folder. The lock is a lease that expires, since its holder may be killed."""

import json
import secrets
import socket
import threading
import time
from typing import Any, Self

import psutil
from upath import UPath

from core import storage
from core.errors import RunError

LEASE_SECONDS = 60.0


class Lease:
    def __init__(self, path: UPath, seconds: float = LEASE_SECONDS) -> None:
        self.path = path
        self.seconds = seconds
        self.token = secrets.token_hex(8)
        self._released = threading.Event()
        self._renewer = threading.Thread(target=self._renew, daemon=True)

    def __enter__(self) -> Self:
        holder = storage.read_json(self.path)
        if holder and _is_live(holder):
            raise RunError(
                f"another run (process {holder['pid']} on {holder['host']}) is writing to this folder. "
                f"Wait for it or choose another --out. If it has died, {self.path} expires "
                f"within {self.seconds:.0f} seconds."
            )
        if holder or self.path.exists():
            self.path.unlink(missing_ok=True)
        self.path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with self.path.open("xb") as stream:
                stream.write(json.dumps(self._record()).encode())
        except FileExistsError:
            raise RunError("another run has just started in this folder. Choose another --out.") from None
        self._renewer.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._released.set()
        self._renewer.join()
        if self._is_ours():
            self.path.unlink()

    def check(self) -> None:
        """Call before publishing: a driver that was suspended for long may have been replaced."""
        if not self._is_ours():
            raise RunError(f"another run took over {self.path}, so this one stops.")

    def _is_ours(self) -> bool:
        return (storage.read_json(self.path) or {}).get("token") == self.token

    def _record(self) -> dict[str, Any]:
        process = psutil.Process()
        return {
            "token": self.token,
            "host": socket.gethostname(),
            "pid": process.pid,
            "started": process.create_time(),
            "expires": time.time() + self.seconds,
        }

    def _renew(self) -> None:
        while not self._released.wait(self.seconds / 4):
            try:
                if not self._is_ours():
                    return
                storage.write_json(self.path, self._record())
            except OSError:
                continue  # storage may be back before the lease runs out


def is_held(path: UPath) -> bool:
    holder = storage.read_json(path)
    return bool(holder) and _is_live(holder)


def _is_live(holder: dict[str, Any]) -> bool:
    if holder["expires"] < time.time():
        return False
    if holder["host"] != socket.gethostname():
        return True
    try:
        process = psutil.Process(holder["pid"])  # a restarted container reuses ids
        return process.status() != psutil.STATUS_ZOMBIE and abs(process.create_time() - holder["started"]) < 2
    except psutil.NoSuchProcess:
        return False
