"""Make a failing case smaller, for as long as it fails in the same way."""

import dataclasses
from collections import deque
from contextlib import suppress

from torch import Tensor

from training.ops.op import Variant
from training.tuning.case import Case
from training.tuning.isolation.axes import Axes
from training.tuning.isolation.probe import Probe, pass_of
from training.tuning.isolation.steps import count_steps, without_step
from training.tuning.oracle import Mismatch, Oracle

MOST_TRIALS = 80
MOST_COMPILED_TRIALS = 6  # each is a compilation
FIRST_SHARE = 7 / 8  # of an axis to cut off; after a miss it is a half, a quarter, and so on


class Shrinking:
    """`case`, `variant` and `mismatch` are always the smallest that were seen to fail."""

    def __init__(self, oracle: Oracle, variant: Variant, mismatch: Mismatch, probe: Probe) -> None:
        self.case, self.variant, self.mismatch, self._probe = oracle.case, variant, mismatch, probe
        self._trials_left = MOST_COMPILED_TRIALS if variant.unfused else MOST_TRIALS
        witnesses = _others(oracle.case, variant)
        self._witness = next((name for name, other in witnesses.items() if not probe(oracle, other)), None)

    def drop_steps(self) -> None:
        """Of a generated program, with one trial for each."""
        if self.case.op.variants.get(self.variant.name) is self.variant:
            for step in reversed(range(count_steps(self.case))):
                if shorter := without_step(self.case, self.variant, step):
                    self._takes(*shorter)

    def cut_axes(self) -> None:
        """They take turns, longest first, so that even a few trials gain much."""
        axes = Axes(self.case)
        turns = deque((name, FIRST_SHARE) for name in sorted(axes.names(), key=lambda n: -axes.sizes[n]))
        while turns and self._trials_left:
            (name, share), axes = turns.popleft(), Axes(self.case)
            if (size := axes.sizes.get(name, 1)) <= 1:
                continue
            cut = max(1, int(size * share))
            if any(self._takes_cut(axes.cut(name, kept)) for kept in (range(size - cut), range(cut, size))):
                turns.append((name, share))
            elif cut > 1:
                turns.append((name, 1 / 2 if share == FIRST_SHARE else share / 2))
        if merged := Axes(self.case).without_documents():
            self._takes_cut(merged)

    def _takes_cut(self, smaller: Case) -> bool:
        if not self._trials_left or not self.variant.suits(*smaller.arguments):
            return False
        self._trials_left -= 1
        return self._takes(smaller, self.variant)

    def _takes(self, smaller: Case, variant: Variant) -> bool:
        with suppress(RuntimeError, ValueError, IndexError):  # of the reference: the cut made no sense
            oracle = Oracle(smaller)
            mismatch = self._probe(oracle, variant)
            if mismatch and pass_of(mismatch) == pass_of(self.mismatch):
                # A case so odd that a right kernel fails it would still fail once the fault is mended.
                witness = _others(smaller, variant).get(self._witness or "")
                if not (witness and oracle.check(witness)):
                    self.case, self.variant, self.mismatch = smaller, variant, mismatch
        return self.case is smaller


def sizes(case: Case) -> str:
    """Of its first tensor, and how many values all hold."""
    tensors = [value for value in case.arguments if isinstance(value, Tensor)]
    return f"{list(tensors[0].shape)} (all tensors: {sum(map(Tensor.numel, tensors)):,})"


def _others(case: Case, variant: Variant) -> dict[str, Variant]:
    """Kernels that may be right where this one is wrong."""
    unfused = {"unfused": dataclasses.replace(variant, run=variant.unfused)} if variant.unfused else {}
    defaults = (each for each in case.op.defaults[:-1] if each is not variant)
    return unfused | {each.name: each for each in defaults if each.suits(*case.arguments)}
