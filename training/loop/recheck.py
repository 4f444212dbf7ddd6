"""Now and then, compare a step with the same step by the ops' references, and stop on silent corruption."""

import dataclasses
import math
import random
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import NoReturn

from core.errors import RunError
from training.accounts.kernels import FAULTS_FOLDER
from training.data.batch import Batch
from training.launch.job import WORK_FOLDER, Job
from training.loop.saving.state import RunState
from training.loop.trainer import Gradient, Trainer
from training.tuning.autotuner.proof import is_out_of_memory
from training.tuning.rechecking import verdicts
from training.tuning.rechecking.opinion import (
    Audit,
    Corruption,
    Take,
    compiler_is_wrong,
    kernels_are_wrong_together,
    wrong_kernel,
)
from training.tuning.rechecking.replay import Replay, traced
from training.tuning.rechecking.sketch import Gap, Sketch

# A wider gap gets a second opinion. docs/kernel-faults.md has the gaps that rounding makes.
TOLERANCES = {"fp32": 1e-4, "fp16": 0.01, "bf16": 0.04}
TIMES_THE_LAST = 2  # so that a run with more rounding, as from FP8 or experts, is not always doubted
WIDEST_TOLERANCE = 0.75
TIMES_THE_REPEATS = 3


def is_sampled(step: int, every: int, seed: int) -> bool:
    """One in each `every`, at random, so that no rhythm of the run or of a fault evades it."""
    if not every:
        return False
    window, place = divmod(step - 1, every)
    return place == int(random.Random(f"recheck {seed} {window}").random() * every)


@dataclass
class Recheck:
    """Every rank makes the same calls, and comes to the same verdict."""

    job: Job
    trainer: Trainer
    event: Callable[..., None]  # of a name, a message and details

    def __post_init__(self) -> None:
        settings, self._every = self.job.settings, self.job.settings.recheck_every
        self._tolerance = TOLERANCES[settings.precision]
        sizes = f"{self.job.ranks}-{settings.micro_batch_tokens}-{settings.activation_checkpointing}"
        self._no_room = self.job.out / WORK_FOLDER / f"recheck-out-of-memory-{sizes}"
        if self._every and self.trainer.world.from_leader(self._no_room.exists()):
            self._every = 0
            self.event("not rechecked", f"No step is rechecked. {verdicts.NO_ROOM}", cause="out of memory")

    def is_due(self, step: int) -> bool:
        return is_sampled(step, self._every, self.job.settings.seed)

    def checked(
        self, state: RunState, batches: Sequence[Batch], take: Callable[[], Gradient]
    ) -> tuple[Gradient, float]:
        """What `take` gives, and the seconds spent besides. It goes last, so that its gradients stay."""
        started = time.perf_counter()
        scale = state.loss_scale.value if self.job.settings.precision == "fp16" else 1
        replay = Replay(self.trainer, batches, state.step, scale)
        reference = self._reference(replay)
        with traced(self.trainer) as trace:
            before, gradient = time.perf_counter(), take()
            started += time.perf_counter() - before
        if reference:
            replay.fitting_scale, first = gradient.scale, Take(replay.sketch(gradient), trace)
            gap, details, passed = first.sketch.gap_to(reference), {}, True
            if gap.size > min(max(self._tolerance, TIMES_THE_LAST * state.recheck_gap), WIDEST_TOLERANCE):
                gradient, passed = self._second_opinion(state, replay, first, reference, gap)
                details["second_opinion"] = gap.part
            if passed:
                state.rechecked, state.recheck_gap = state.step, gap.size
                seconds = time.perf_counter() - started
                self.event("rechecked", None, step=state.step, gap=gap.size, seconds=seconds, **details)
        return gradient, time.perf_counter() - started

    def _reference(self, replay: Replay) -> Sketch | None:
        try:
            if sketch := replay.by_references():
                return sketch
            cause, why = "not finite", "The references' loss or gradient is not finite."
        except (RuntimeError, MemoryError) as error:
            if not is_out_of_memory(error):
                raise
            cause, why = "out of memory", verdicts.NO_ROOM
        if cause == "out of memory":
            self._recover()
        self._give_up(replay.step, cause, why)
        return None

    def _recover(self) -> None:
        """From a pass that broke off. Other ranks would be waiting within it, so they can only restart."""
        reset = getattr(self.trainer.model, "reset_iter_state", None)  # older torch has none
        if self.trainer.world.size == 1 and reset:
            self.trainer.model.zero_grad()  # of the gathered weights, which the next pass would add to
            return reset()
        with suppress(OSError):
            self._no_room.parent.mkdir(exist_ok=True)
            self._no_room.touch()
        raise RuntimeError("the recheck ran out of memory, and the run goes on without it")

    def _second_opinion(
        self, state: RunState, replay: Replay, first: Take, reference: Sketch, gap: Gap
    ) -> tuple[Gradient, bool]:
        """With whether the step has passed. It ends on the real step, whose gradients the update needs."""
        job, trainer, audit = self.job, self.trainer, Audit(self._tolerance / 4, self.trainer.beat)
        replay.uncompiled(audit)
        if found := wrong_kernel(trainer, audit, job.out / FAULTS_FOLDER):
            self._stop(state, gap, found)
        if job.settings.compile and compiler_is_wrong(replay, self._tolerance):
            self._stop(state, gap, verdicts.of_the_compiler(job, trainer))
        if kernels_are_wrong_together(replay, self._tolerance):
            self._stop(state, gap, verdicts.TOGETHER)
        second_reference = replay.by_references() or reference
        with traced(trainer) as trace:
            gradient = replay.really()
        second = Take(replay.sketch(gradient), trace)
        drift = max(first.sketch.gap_to(second.sketch), reference.gap_to(second_reference))
        again = second.sketch.gap_to(second_reference)
        if drift.size > self._tolerance / 2 and gap.size > TIMES_THE_REPEATS * again.size:
            self._stop(state, gap, verdicts.of_the_hardware(*first.differing_ranks(second)))
        if unjudged := sum(trainer.world.gather(audit.unjudged)):
            self._give_up(state.step, "out of memory", f"In it {gap}. {verdicts.NO_ROOM}")
        elif gap.size == math.inf:  # the guard will skip it
            self._give_up(state.step, "not finite", f"In it {gap}, though no kernel is wrong.")
        return gradient, not unjudged and gap.size < math.inf

    def _give_up(self, step: int, cause: str, why: str) -> None:
        self.event("not rechecked", f"Step {step:,} is not rechecked. {why}", step=step, cause=cause)

    def _stop(self, state: RunState, gap: Gap, found: Corruption) -> NoReturn:
        details = dataclasses.asdict(found) | {
            "gap": gap.size,
            "part": gap.part,
            "last_passed": state.rechecked,
        }
        self.event("corruption", None, step=state.step, **details)
        way_out = verdicts.way_out(self.job, self.trainer.world, found)
        raise RunError(
            f"Silent corruption at step {state.step:,}, which was not applied: {gap}.\n"
            f"{found.finding}\n{verdicts.damage(self.job, state.rechecked)} {way_out}"
        )
