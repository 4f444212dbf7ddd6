"""Who a run is to the indexes, and which of their segments it consults."""

import contextlib
import secrets
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import takewhile

from upath import UPath

from core import storage
from core.errors import UsageError
from core.formats.manifest import IndexPins, Manifest
from core.object_store import FAILURES
from pipeline.incremental.index import Index, Pointer, Segment
from pipeline.steps.plan import Plan, stored_pins


@dataclass(frozen=True)
class IndexUse:
    own: Index | None  # the one that the run adds to
    pins: IndexPins
    segments: list[Segment]

    def point(self, root: UPath, plan: Plan, segment: str) -> None:
        if self.own:
            self.own.point(self.pins.run_key, segment, str(root), _inputs(plan))


def open_indexes(root: UPath, index: str | None, against: Sequence[str]) -> tuple[Index | None, list[Index]]:
    """The one that the run adds to, and all that it consults."""
    own = None if index is None else Index.open(index, "--index", may_be_new=True)
    if own and (own.root == root or root in own.root.parents):
        raise UsageError(
            f"--index {own.root} is inside --out. Name a folder beside it, which runs can share."
        )
    return own, [
        *filter(None, [own]),
        *(Index.open(place, "--against", may_be_new=False) for place in against),
    ]


def pin_segments(root: UPath, plan: Plan, own: Index | None, indexes: Sequence[Index]) -> IndexUse:
    """A resume keeps its very segments. A rerun keeps its runs, and takes what those hold now."""
    pointers = {one: one.pointers() for one in indexes}
    stored = stored_pins(root)
    run_key = _run_key(root, plan, stored, pointers)
    pinned = stored.consulted if stored and stored.run_key == run_key else {}
    resumes = not (root / Manifest.file_name).exists()

    consulted: dict[str, dict[str, str]] = {}
    for one, by_run in pointers.items():
        place = str(one.root)
        if resumes and place in pinned:
            consulted[place] = pinned[place]
            continue
        earlier = takewhile(lambda run: run != run_key, by_run)  # so that no two consult each other
        consulted[place] = {run: by_run[run].segment for run in pinned.get(place, earlier) if run in by_run}
    segments = [one.segment(name) for one in pointers for name in consulted[str(one.root)].values()]
    return IndexUse(own, IndexPins(run_key=run_key, consulted=consulted), segments)


def _inputs(plan: Plan) -> str:
    """A snapshot is the same input under any --limit."""
    return plan.snapshot or plan.fingerprint


def _run_key(
    root: UPath, plan: Plan, stored: IndexPins | None, pointers: dict[Index, dict[str, Pointer]]
) -> str:
    known = [(index, key, pointer) for index, by_run in pointers.items() for key, pointer in by_run.items()]
    if stored:
        is_another = any(
            key == stored.run_key
            and one.run != str(root)
            and one.inputs != _inputs(plan)
            and _lives(one, key)
            for _, key, one in known
        )  # this folder is a copy, put to other use
        return secrets.token_hex(8) if is_another else stored.run_key
    for index, key, pointer in known:
        if pointer.run == str(root) and pointer.inputs == _inputs(plan):
            return key  # the folder was deleted, and is made again
        if pointer.run == str(root):
            raise UsageError(
                f"the index holds the documents of a run on other inputs that was in {root}. If that run is "
                f"deleted, delete {index.pointer_path(key)} too. If it was moved, choose another --out."
            )
    return secrets.token_hex(8)


def _lives(pointer: Pointer, key: str) -> bool:
    with contextlib.suppress(UsageError, *FAILURES):
        pins = stored_pins(storage.locate(pointer.run))
        return pins is not None and pins.run_key == key
    return False
