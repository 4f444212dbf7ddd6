"""The user's cache of results. It has a file for each op, device, set of versions and set of calls."""

import functools
import hashlib
import os
import platform
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from importlib import metadata
from pathlib import Path

import platformdirs
import torch

from core.config import user_path
from core.formats.manifest import fingerprint
from training.accounts.kernels import Contest, Entry, Kernels, Unreadable, read_kernels, write_kernels

_SOURCES = ("ops", "model", "tuning")  # the kernels, the blocks that are compiled, and their judge


def cache_folder() -> Path:
    chosen = os.environ.get("CRAWLMILL_KERNELS")
    return user_path(chosen) if chosen else platformdirs.user_cache_path("crawlmill") / "kernels"


def environment(device: torch.device) -> dict[str, str]:
    """All but the calls that decides how right and how fast a kernel is."""
    if device.type == "cuda":
        place = {"device": torch.cuda.get_device_name(device), "cuda": str(torch.version.cuda)}
        place["cudnn"] = str(torch.backends.cudnn.version())
    else:
        name = torch.cpu.get_capabilities().get("cpu_name") or platform.machine()
        place = {"device": f"{name} ({torch.backends.cpu.get_cpu_capability()})"}
        place["threads"] = str(torch.get_num_threads())
    return place | _versions()


@functools.cache
def _versions() -> dict[str, str]:
    root, source = Path(__file__).parents[2], hashlib.sha256()
    for file in sorted(file for folder in _SOURCES for file in (root / folder).rglob("*.py")):
        source.update(file.read_bytes())
    return {
        "torch": str(torch.__version__),
        "triton": next((found.version for found in metadata.distributions(name="triton")), "none"),
        "crawlmill": metadata.version("crawlmill"),
        "source": source.hexdigest()[:16],
    }


@dataclass
class Cache:
    environment: dict[str, str]
    say: Callable[[str], None]
    folder: Path = field(default_factory=cache_folder)
    writable: bool = True

    def get(self, op: str, key: str) -> Contest | None:
        try:
            return self._stored(op, key)
        except Unreadable:
            self.say(f"{self._path(op, key)} is damaged or foreign, and is rebuilt.")
            return None

    def add(self, op: str, contest: Contest) -> Contest:
        """What the cache then holds. An earlier result stands, so that runs that start together agree."""
        with suppress(Unreadable):
            if earlier := self._stored(op, contest.key):
                contest = earlier.less_rejections_of([contest])
        return self.replace(op, contest)

    def banned(self, op: str) -> Contest:
        """The variants that fuzzing or a recheck found wrong, which no run may use at any shape."""
        return self.get(op, self._key_of_bans) or Contest(
            key=self._key_of_bans, calls=[], entries={}, order=[]
        )

    def ban(self, op: str, variant: str, entry: Entry) -> None:
        bans = self.banned(op)
        bans.entries[variant] = entry
        self.replace(op, bans)

    def forget(self, op: str, key: str) -> None:
        """The bans too."""
        for each in (key, self._key_of_bans):
            with suppress(OSError):
                self._path(op, each).unlink()

    @property
    def _key_of_bans(self) -> str:
        return f"banned-{fingerprint(self.environment | {'threads': ''})}"

    def replace(self, op: str, contest: Contest) -> Contest:
        # A missing compiler may be installed, and another process may free its memory.
        if not self.writable or contest.with_verdict("failed", "out of memory", "unproven"):
            return contest
        try:
            write_kernels(
                self._path(op, contest.key), Kernels(environment=self.environment, ops={op: contest})
            )
        except OSError as error:
            self.writable = False
            self.say(
                f"The kernel cache {self.folder} cannot be written ({error.strerror}), so the next run "
                "tunes again. CRAWLMILL_KERNELS names another folder."
            )
        return contest

    def _stored(self, op: str, key: str) -> Contest | None:
        if not (kernels := read_kernels(self._path(op, key))):
            return None
        if op not in kernels.ops or kernels.ops[op].key != key:
            raise Unreadable
        return kernels.ops[op]

    def _path(self, op: str, key: str) -> Path:
        return self.folder / f"{op}-{key}.json"
