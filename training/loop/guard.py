"""Decide whether a step may be taken, and fp16's loss scale. The state is part of a checkpoint."""

import math

import pydantic

from core.errors import RunError

DIVERGED = "training diverged"  # how those errors begin, which a sweep counts and goes on from
MEMORY = 100  # steps that the statistics follow
STEPS_BEFORE_JUDGING = 20
LEAST_LOSS_SPIKE = 0.5  # nats: after a calm stretch, any wobble is many deviations
LEAST_NORM_SPIKE = math.log(5)
SKIPS_BEFORE_ROLLBACK = 5
MOST_ROLLBACKS = 3  # for one stretch of trouble
FIRST_LOSS_SCALE, STEPS_BEFORE_DOUBLING = 2.0**16, 2000


class Welford(pydantic.BaseModel):
    """Mean and variance without cancellation. Past MEMORY values, old ones fade."""

    count: int = 0
    mean: float = 0.0
    variance: float = 0.0  # of the population

    def add(self, value: float) -> None:
        self.count = min(self.count + 1, MEMORY)
        distance = value - self.mean
        self.mean += distance / self.count
        self.variance += (distance * (value - self.mean) - self.variance) / self.count

    def is_exceeded(self, value: float, sigmas: float, least: float) -> bool:
        margin = max(sigmas * math.sqrt(self.variance), least)
        return self.count >= STEPS_BEFORE_JUDGING and value > self.mean + margin


class LossScale(pydantic.BaseModel):
    value: float = FIRST_LOSS_SCALE
    calm_steps: int = 0

    def note(self, fitting: float) -> None:
        """`fitting` gave finite gradients."""
        self.calm_steps = self.calm_steps + 1 if fitting == self.value else 0
        self.value = fitting
        if self.calm_steps == STEPS_BEFORE_DOUBLING:
            self.value, self.calm_steps = 2 * fitting, 0


class Guard(pydantic.BaseModel):
    loss: Welford = Welford()
    log_norm: Welford = Welford()
    layer_log_norms: dict[str, Welford] = {}
    skips_in_a_row: int = 0

    def fault(self, loss: float, norm: float, sigmas: float) -> str | None:
        if not math.isfinite(loss):
            return "non-finite loss"
        if not math.isfinite(norm):
            return "non-finite gradient"
        if sigmas and self.loss.is_exceeded(loss, sigmas, LEAST_LOSS_SPIKE):
            return "loss spike"
        # A norm under 1 does no harm, however it compares with a model's that has nothing left to learn.
        if sigmas and norm > 1 and self.log_norm.is_exceeded(_log(norm), sigmas, LEAST_NORM_SPIKE):
            return "gradient spike"
        return None

    def accept(self, loss: float, layer_norms: dict[str, float]) -> None:
        self.skips_in_a_row = 0
        self.loss.add(loss)
        self.log_norm.add(_log(math.hypot(*layer_norms.values())))
        for layer, norm in layer_norms.items():
            self.layer_log_norms.setdefault(layer, Welford()).add(_log(norm))

    def suspect(self, layer_norms: dict[str, float]) -> str:
        """The last layer with a non-finite gradient, or else the one furthest above its usual norm."""
        if spoiled := [layer for layer, norm in layer_norms.items() if not math.isfinite(norm)]:
            return spoiled[-1]
        usual = self.layer_log_norms
        return max(layer_norms, key=lambda layer: _log(layer_norms[layer]) - usual.get(layer, Welford()).mean)


def steps_to_drop(step: int, dropped: list[tuple[int, int]], fault: str) -> tuple[int, int]:
    """The skipped steps and those before them that may have done the damage: twice as many at each try."""
    tries = sum(last >= step - MEMORY for _, last in dropped)
    if tries == MOST_ROLLBACKS:
        way_out = "Lower `lr`" + (
            ", or go on with --set spike_sigmas=0"
            if "spike" in fault
            else " or, in fp16, choose another `precision`"
        )
        raise RunError(
            f"{DIVERGED} near step {step:,} ({fault}), even after {tries} rollbacks. "
            f"events.jsonl names the layers and documents. {way_out}."
        )
    return max(1, step + 1 - SKIPS_BEFORE_ROLLBACK * (1 + 2**tries)), step


def _log(norm: float) -> float:
    return math.log(max(norm, 1e-30))
