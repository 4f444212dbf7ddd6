"""Judge a kernel's answers by the float64 reference, allowing what the reference itself loses to rounding."""

from dataclasses import dataclass

import torch
from torch import Tensor

from training.ops.op import Variant
from training.tuning.case import Answers, Case

TIMES_THE_REFERENCES = 4
ROUNDINGS = 4


@dataclass(frozen=True)
class Mismatch:
    part: str  # the output or a gradient; "run" if the kernel raised
    reason: str

    def __str__(self) -> str:
        return f"{self.part}: {self.reason}"


class Oracle:
    def __init__(self, case: Case) -> None:
        self.case, reference = case, case.op.reference.run
        self._truth = case.widened().answers(reference)
        plain = case.answers(reference)
        self._types = {part: answer.dtype for part, answer in plain.items()}
        self._rounding = {part: _largest(answer - self._truth[part]) for part, answer in plain.items()}

    def check(self, variant: Variant) -> Mismatch | None:
        """Whatever the variant raises is a mismatch too."""
        try:
            answers = self.case.answers(variant.run)
        except Exception as error:
            return Mismatch("run", f"{type(error).__name__}: {error}".splitlines()[0])
        return self.judge(answers, variant.rounds_to)

    def judge(
        self, answers: Answers, rounds_to: torch.dtype | None = None, against: Answers | None = None
    ) -> Mismatch | None:
        """`against` takes the place of the float64 answers: the default's, or an earlier run's."""
        for part, truth in (against or self._truth).items():
            if not answers[part].isfinite().all():
                return Mismatch(part, "not finite")
            floor = ROUNDINGS * torch.finfo(rounds_to or self._types[part]).eps * _largest(truth)
            allowed = (TIMES_THE_REFERENCES * self._rounding[part] + floor) * (2 if against else 1)
            if (error := _largest(answers[part] - truth)) > allowed:
                return Mismatch(part, f"off by {error:.3g}, where rounding explains {allowed:.3g}")
        return None


def _largest(values: Tensor) -> float:
    return float(values.abs().max())
