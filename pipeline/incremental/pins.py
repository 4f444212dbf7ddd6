"""Which segments a run consults. The first choice stands, so that a rerun gives the same result."""

from collections.abc import Sequence
from dataclasses import dataclass

from upath import UPath

from core.errors import UsageError
from core.manifest import IndexPins, fingerprint
from pipeline.incremental.index import Index, Segment
from pipeline.steps.plan import Plan, stored_pins


@dataclass(frozen=True)
class IndexUse:
    own: Index | None  # the one that the run adds to
    pins: IndexPins
    segments: list[Segment]


def pin_segments(root: UPath, plan: Plan, index: str | None, against: Sequence[str]) -> IndexUse:
    own = None if index is None else Index.open(index, "--index", may_be_new=True)
    if own and (own.root == root or root in own.root.parents):
        raise UsageError(
            f"--index {own.root} is inside --out. Name a folder beside it, which runs can share."
        )
    others = [Index.open(place, "--against", may_be_new=False) for place in against]
    stored, inputs = stored_pins(root), fingerprint(plan.inputs)
    run_key = stored.run_key if stored else fingerprint(str(root), inputs)
    earlier = stored.consulted if stored and stored.inputs == inputs else {}

    consulted: dict[str, list[str]] = {}
    segments = []
    for one in dict.fromkeys([*filter(None, [own]), *others]):
        if (names := earlier.get(str(one.root))) is None:
            names = [segment for run, segment in one.segments_by_run().items() if run != run_key]
        consulted[str(one.root)] = names
        segments += [one.segment(name) for name in names]
    return IndexUse(own, IndexPins(run_key=run_key, inputs=inputs, consulted=consulted), segments)
