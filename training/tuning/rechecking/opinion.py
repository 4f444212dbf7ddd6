"""The second opinion on a step that is far from its reference. Rounding alone can do that.

It may send a token to another expert, move a ratio past its clip, or be all that is left of a gradient.
So a step is corrupt only if a cause is shown: the kernels, the compiler, or a pass that does not repeat.
"""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import torch
from torch import Tensor

from training.loop.sharding import DTYPES
from training.loop.trainer import Trainer
from training.ops.catalogue import OPS
from training.ops.op import Op, Variant
from training.tuning.autotuner.proof import is_out_of_memory, norm, summary
from training.tuning.case import Case, Overwritten
from training.tuning.isolation import isolate
from training.tuning.isolation.calls import case_of
from training.tuning.oracle import Mismatch, Oracle
from training.tuning.rechecking.replay import Replay, shaken
from training.tuning.rechecking.sketch import Sketch

SHAKEN_STEPS = 5  # all of which must fail; a flip by rounding does not survive a shake
SHAKE = 0.03
TIMES_THE_ROUNDING = 4
RANKS_SHOWN = 8


@dataclass(frozen=True)
class Corruption:
    cause: Literal["kernel", "kernels together", "compiler", "not repeatable"]
    finding: str
    ranks: list[int]  # empty if that cannot be told
    op: str | None = None
    variant: str | None = None
    script: str | None = None


def named(ranks: list[int]) -> str:
    more = f" and {len(ranks) - RANKS_SHOWN:,} more" * (len(ranks) > RANKS_SHOWN)
    return f"rank{'s' * (len(ranks) > 1)} {', '.join(map(str, ranks[:RANKS_SHOWN]))}{more}"


class Audit:
    """Judges each op's live calls, until one is wrong by float64 and by a share that matters."""

    def __init__(self, share: float, beat: Callable[[], None]) -> None:
        self.wrong: tuple[Case, Variant, Mismatch] | None = None
        self.unjudged = 0  # calls for which there was no memory
        self._share, self._beat = share, beat

    def __call__(self, op: Op, arguments: tuple[Any, ...]) -> None:
        variant = op.chosen_for(*arguments)
        if self.wrong or not all(each.numel() for each in arguments if isinstance(each, Tensor)):
            return
        self._beat()
        case = case_of(op, arguments)
        try:
            # The block around it is being recomputed and run eagerly, but the variant must run as it does.
            with (
                torch.autograd.graph.saved_tensors_hooks(Tensor.detach, lambda saved: saved),
                torch.compiler.set_stance("default"),
            ):
                mismatch = None if self._is_near(case, variant) else Oracle(case).check(variant)
        except (RuntimeError, MemoryError) as error:
            if not is_out_of_memory(error):
                raise
            mismatch = Mismatch("run", summary(error))
        if mismatch and mismatch.part == "run":  # it ran in the step, so the oracle has taken its room
            self.unjudged += 1
        elif mismatch:
            self.wrong = case, variant, mismatch

    def _is_near(self, case: Case, variant: Variant) -> bool:
        """To the reference in the call's own type, which costs far less than float64."""
        share = torch.finfo(variant.rounds_to).eps if variant.rounds_to else self._share
        try:
            found = case.guarded_answers(variant.run)
        except Overwritten:
            return False
        plain = case.answers(case.op.reference.run)
        return all(norm(found[part] - plain[part]) <= share * norm(plain[part]) for part in plain)


def wrong_kernel(trainer: Trainer, audit: Audit, folder: Path) -> Corruption | None:
    """The first rank that has found one isolates it."""
    world = trainer.world
    if not (ranks := [rank for rank, found in enumerate(world.gather(bool(audit.wrong))) if found]):
        return None

    def diagnosed(beat: Callable[[], None]) -> Corruption:
        assert audit.wrong
        case, variant, mismatch = audit.wrong
        finding, script = f"{case.op.name} ({variant.name}) is wrong: {mismatch}.", None
        with suppress(Exception):  # the run must stop whatever becomes of the isolator
            diagnosis = isolate(case, variant, folder, beat)
            finding = str(diagnosis) if diagnosis.mismatch else f"{finding} {diagnosis}"
            script = str(diagnosis.script) if diagnosis.script else None
        return Corruption(
            "kernel", f"On {named(ranks)}, {finding}", ranks, case.op.name, variant.name, script
        )

    return on_one_rank(trainer, ranks[0], diagnosed)


def on_one_rank(trainer: Trainer, rank: int, work: Callable[[Callable[[], None]], Any]) -> Any:
    """Its result, on all. The others answer each of its beats, as one long wait would time out."""
    world, result = trainer.world, None

    def beat() -> None:
        trainer.beat()
        world.max(1)

    if world.rank == rank:
        result = work(beat)
    while world.max(0):
        trainer.beat()
    return world.gather(result)[rank]


def compiler_is_wrong(replay: Replay, tolerance: float) -> bool:
    return _always_apart(replay, tolerance, replay.as_usual, replay.uncompiled)


def kernels_are_wrong_together(replay: Replay, tolerance: float) -> bool:
    """As is one that keeps something between calls. FP8 is meant to differ, so it cannot be judged so."""
    is_coarse = any(op.order[0].rounds_to for op in OPS.values() if op.order)
    return not is_coarse and _always_apart(replay, tolerance, replay.by_references, replay.as_usual)


def _always_apart(
    replay: Replay, tolerance: float, one: Callable[[], Sketch | None], other: Callable[[], Sketch]
) -> bool:
    """Whether two ways to take the step differ far more than by rounding, wherever its input lies."""
    trainer = replay.trainer
    rounding = torch.finfo(DTYPES[trainer.settings.precision]).eps
    for seed in range(SHAKEN_STEPS):
        with shaken(trainer, SHAKE, seed):
            first, second = one(), other()
            if first is None or not (gap := first.gap_to(second).size) > tolerance:
                return False
            for way, before in ((other, second), (one, first)):
                with shaken(trainer, 2 * rounding, SHAKEN_STEPS):
                    after = way()
                if after is None or not gap > TIMES_THE_ROUNDING * after.gap_to(before).size:
                    return False
    return True


@dataclass(frozen=True)
class Take:
    """One computation of the real step."""

    sketch: Sketch
    trace: list[Tensor]

    def differing_ranks(self, other: "Take") -> tuple[list[int], str]:
        """And where they differ. A rank's activations are its own, but its gradients are sums over all."""
        world = self.sketch.world
        own, again = (torch.stack(trace[-len(other.trace) :]) for trace in (self.trace, other.trace))
        moved = float(((own - again) / again).where(own != again, 0).abs().max().nan_to_num(torch.inf))
        for where, drift in (("activations", moved), ("gradients", self.sketch.own_distance(other.sketch))):
            if most := max(drifts := world.gather(drift)):
                return [rank for rank, each in enumerate(drifts) if each >= most / 10], where
        return [], ""
