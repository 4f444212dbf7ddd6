"""One writer for a run folder. The lock is a lease that expires, since its holder may be killed."""

import contextlib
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
from core.object_store import FAILURES

LEASE_SECONDS = 60.0

Holder = dict[str, Any]


class Lease:
    def __init__(self, path: UPath, seconds: float = LEASE_SECONDS, wait: bool = False) -> None:
        """With `wait`, a lease that another holds is waited for."""
        self.path = path
        self.seconds = seconds
        self.wait = wait
        self.token = secrets.token_hex(8)
        self._sure_until = 0.0
        self._released = threading.Event()
        self._renewer = threading.Thread(target=self._renew, daemon=True)

    def __enter__(self) -> Self:
        while holder := self._take():
            if not self.wait:
                raise RunError(
                    f"another run (process {holder['pid']} on {holder['host']}) is writing to this folder. "
                    f"Wait for it or choose another --out. If it has died, {self.path} expires "
                    f"within {self.seconds:.0f} seconds."
                )
            time.sleep(min(self.seconds / 4, 2))
        self._sure_until = time.time() + self.seconds / 2
        self._renewer.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._released.set()
        self._renewer.join()
        with contextlib.suppress(*FAILURES):  # it will expire
            if self._is_ours():
                self.path.unlink()

    def check(self) -> None:
        """Call before publishing: a driver that was suspended for long may have been replaced."""
        if not self._is_ours():
            raise RunError(f"another run took over {self.path}, so this one stops.")

    def check_if_overdue(self) -> None:
        """Costs no request while the renewals succeed."""
        if time.time() > self._sure_until:
            self.check()

    def _take(self) -> Holder | None:
        """Gives whoever is in the way. Whoever first creates a dead holder's successor file follows it."""
        path, dead = self.path, None
        claims: list[UPath] = []
        while not storage.create_new(path, json.dumps(self._record()).encode()):
            if (holder := _holder(path)) is None:
                continue
            if holder["token"] == self.token:  # a request that was sent twice
                break
            if _is_live(holder):
                return holder
            dead = dead or holder
            path = self.path.with_name(f"{self.path.name}.after-{holder['token']}-{len(claims)}")
            claims.append(path)
        if dead:
            still_there = (_holder(self.path) or {}).get("token") == dead["token"]
            if still_there:
                storage.write_json(self.path, self._record())
            for claim in claims:
                claim.unlink(missing_ok=True)
            if not still_there:
                return self._take()
        return None

    def _is_ours(self) -> bool:
        return (storage.read_json(self.path) or {}).get("token") == self.token

    def _record(self) -> Holder:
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
                record = self._record()
                storage.write_json(self.path, record)
                self._sure_until = record["expires"] - self.seconds / 2
            except FAILURES:
                continue  # storage may be back before the lease runs out


def is_held(path: UPath) -> bool:
    holder = storage.read_json(path)
    return bool(holder) and _is_live(holder)


def _holder(path: UPath) -> Holder | None:
    holder = storage.read_json(path)
    if holder or not path.exists():
        return holder
    time.sleep(0.5)  # it may be being written
    return storage.read_json(path) or {"token": "damaged", "expires": 0}


def _is_live(holder: Holder) -> bool:
    if holder["expires"] < time.time():
        return False
    if holder["host"] != socket.gethostname():
        return True
    try:
        process = psutil.Process(holder["pid"])  # a restarted container reuses ids
        return process.status() != psutil.STATUS_ZOMBIE and abs(process.create_time() - holder["started"]) < 2
    except psutil.NoSuchProcess:
        return False
