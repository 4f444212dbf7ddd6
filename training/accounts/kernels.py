"""What the tuner has found. It is the format of kernels.json and of the cache's files."""

import json
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Literal

import pydantic
from upath import UPath

from core import storage
from core.formats.manifest import fingerprint

KERNELS_FILE, FAULTS_FOLDER = "kernels.json", "faults"

Verdict = Literal["proven", "wrong", "unrepeatable", "failed", "out of memory", "unproven", "unsuited", "off"]
REJECTIONS = ("wrong", "unrepeatable", "failed", "out of memory")


class _Stored(pydantic.BaseModel):
    model_config = pydantic.ConfigDict(extra="forbid", strict=True)


class Entry(_Stored):
    """One variant in a contest."""

    verdict: Verdict
    reason: str = ""
    seconds: float | None = None  # of a pass's calls, forward and backward
    diagnosis: str = ""  # the isolator's


class Contest(_Stored):
    """Of one op."""

    key: str  # a digest of all that it depends on
    calls: list[str]
    entries: dict[str, Entry]
    order: list[str]  # in which the op asks its variants whether they suit a call
    notes: list[str] = []

    @property
    def winner(self) -> str:
        return self.order[0] if self.order else "reference"

    def with_verdict(self, *verdicts: str) -> dict[str, Entry]:
        return {name: entry for name, entry in self.entries.items() if entry.verdict in verdicts}

    def less_rejections_of(self, others: Sequence["Contest"]) -> "Contest":
        entries = dict(self.entries)
        for other in others:
            for name, entry in other.with_verdict(*REJECTIONS).items():
                is_news = name in entries and entries[name].verdict != "wrong"
                if is_news and (name in self.order or entry.verdict == "wrong"):
                    entries[name] = entry
        order = [name for name in self.order if entries[name].verdict not in REJECTIONS]
        return self.model_copy(update={"entries": entries, "order": order})


class Kernels(_Stored):
    format_version: Literal[1] = 1
    environment: dict[str, str]
    ops: dict[str, Contest]

    @property
    def winners(self) -> dict[str, str]:
        return {name: contest.winner for name, contest in self.ops.items()}


class Unreadable(Exception):
    """The file is there, but it is not one that this version wrote."""


def read_kernels(path: Path) -> Kernels | None:
    try:
        values = json.loads(path.read_bytes())
        # An edit that leaves it valid could put a wrong variant back in.
        if not isinstance(values, dict) or values.pop("checksum", None) != _checksum(values):
            raise Unreadable
        return Kernels.model_validate(values)
    except (FileNotFoundError, NotADirectoryError):
        return None
    except (OSError, ValueError, RecursionError) as error:
        raise Unreadable from error


def winners_in(folder: Path) -> dict[str, str]:
    """Of a training folder, or none if its run was not tuned."""
    with suppress(Unreadable):
        if kernels := read_kernels(folder / KERNELS_FILE):
            return kernels.winners
    return {}


def write_kernels(path: Path, kernels: Kernels) -> None:
    values = kernels.model_dump()
    storage.write_bytes(UPath(path), json.dumps(values | {"checksum": _checksum(values)}, indent=2).encode())


def _checksum(values: dict[str, object]) -> str:
    return fingerprint(json.dumps(values, sort_keys=True))
