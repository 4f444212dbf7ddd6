"""One trial of a variant."""

from collections.abc import Callable
from dataclasses import dataclass

from training.ops.op import Variant
from training.tuning.case import OUTPUT
from training.tuning.oracle import Mismatch, Oracle


@dataclass(frozen=True)
class Probe:
    beat: Callable[[], None]
    runs: int = 1  # more for a fault that comes and goes

    def __call__(self, oracle: Oracle, variant: Variant) -> Mismatch | None:
        for _ in range(self.runs):
            self.beat()
            if mismatch := oracle.check(variant):
                return mismatch
        return None


def is_backward(mismatch: Mismatch) -> bool:
    """The oracle judges the output first, so a wrong gradient comes with a right output."""
    return mismatch.part.startswith("gradient of ")


def pass_of(mismatch: Mismatch) -> str:
    if mismatch.part == OUTPUT:
        return "in the forward pass"
    return "in the backward pass" if is_backward(mismatch) else f"in its {mismatch.part}"
