"""Judge a kernel's answers by the float64 reference, allowing what honest rounding explains.

Each number has its own unit of error, so that a tiny row is held to its own size. The units start from the
reference's own error. They grow with jittered runs, which are paid for only while an answer seems wrong.
"""

import math
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from training.ops.op import Variant, wide
from training.tuning.case import Answers, Case, Overwritten
from training.tuning.jitter import jittered_answers, rounding_of

TIMES_THE_REFERENCES = 4  # its own error, in a unit
MOST_UNITS = 4  # for any one number
MOST_UNITS_ON_AVERAGE = 0.35
MOST_UNITS_OF_BIAS = 0.2
CHANCE = 1  # the averages may be higher by this, over the root of the number of rows
FEWEST_RUNS, MOST_RUNS = 3, 8  # jittered, before a finite answer is called wrong
_HOPELESS = 300  # times a limit, which more runs would not make up
_NUMBERS_AT_ONCE = 1 << 20


@dataclass(frozen=True)
class Mismatch:
    part: str  # the output, a gradient or an overwritten argument; "run" if the kernel raised
    reason: str

    def __str__(self) -> str:
        return f"{self.part}: {self.reason}"


class Oracle:
    def __init__(self, case: Case) -> None:
        self.case, reference = case, case.op.reference.run
        floats = [v for v in case.arguments if isinstance(v, Tensor) and v.is_floating_point()]
        # Float32 holds the float64 answers far more finely than they are judged, in half the memory.
        self._truth = {
            part: truth.to(wide(floats[0])) for part, truth in case.widened().answers(reference).items()
        }
        self._different_rows = {part: _different_rows(truth) for part, truth in self._truth.items()}
        plain = case.answers(reference)
        self._types = {part: answer.dtype for part, answer in plain.items()}
        self._overflows = {part for part, answer in plain.items() if not answer.isfinite().all()}
        self._dtype = min([*(v.dtype for v in floats), *self._types.values()], key=lambda t: t.itemsize)
        # What underflows on the way may then be multiplied by an argument.
        largest = max([1.0, *(float(v.detach().abs().amax()) for v in floats if v.requires_grad)])
        limits = torch.finfo(self._dtype)
        self._least_unit = max(limits.tiny * limits.eps, 1e-36) * (largest if math.isfinite(largest) else 1)
        self._own = {part: torch.zeros_like(plain[part], dtype=torch.bfloat16).contiguous() for part in plain}
        self._widen(self._own, plain, TIMES_THE_REFERENCES)
        self._jittered: dict[torch.dtype, tuple[Answers, int]] = {}  # units, and the runs behind them

    def check(self, variant: Variant) -> Mismatch | None:
        """Whatever the variant raises is a mismatch too. It gets copies, and so cannot spoil the case."""
        answers = self.run(variant)
        return answers if isinstance(answers, Mismatch) else self.judge(answers, variant.rounds_to)

    def run(self, variant: Variant) -> Answers | Mismatch:
        try:
            return self.case.guarded_answers(variant.run)
        except Overwritten as name:
            return Mismatch(str(name), "overwritten")
        except Exception as error:
            return Mismatch("run", f"{type(error).__name__}: {error}".splitlines()[0])

    def judge(
        self, answers: Answers, rounds_to: torch.dtype | None = None, against: Answers | None = None
    ) -> Mismatch | None:
        """`against` takes the place of the float64 answers: the default's, or an earlier run's."""
        dtype = max(self._dtype, rounds_to or self._dtype, key=rounding_of)
        for part, truth in self._truth.items():
            answer, wanted = answers[part], (self._types[part], truth.shape)
            if (answer.dtype, answer.shape) != wanted:
                return Mismatch(part, f"is {_kind(answer.dtype, answer.shape)}, not {_kind(*wanted)}")
            while True:
                units, runs = self._jittered.get(dtype, (self._own, 0))
                excess, reason = self._compare(part, answer, units[part], against[part] if against else None)
                if excess <= 1:
                    break
                if excess == math.inf or runs >= (FEWEST_RUNS if excess > _HOPELESS else MOST_RUNS):
                    return Mismatch(part, reason)
                units = units if runs else {name: own.clone() for name, own in units.items()}
                self._widen(units, jittered_answers(self.case, dtype, runs), 1)
                self._jittered[dtype] = units, runs + 1
        return None

    def _widen(self, units: Answers, answers: Answers, times: float) -> None:
        for part, truth in self._truth.items():
            for unit, answer, exact in _slices(units[part], answers[part], truth):
                unit.copy_(unit.maximum((answer - exact).abs_().mul_(times).nan_to_num_(0, 0)))

    def _compare(self, part: str, answer: Tensor, units: Tensor, other: Tensor | None) -> tuple[float, str]:
        """The largest share of a limit that the answer uses, and what to say if that is over 1."""
        truth = self._truth[part]
        expected = truth if other is None else other
        worst, place, allowed, total, bias, counted, start = 0.0, 0, 0.0, 0.0, 0.0, 1, 0
        for found, wanted, exact, unit in _slices(answer, expected, truth, units):
            unit = unit.to(exact.dtype)
            unit = unit.maximum(unit.mean(1, keepdim=True)).add_(exact.abs(), alpha=rounding_of(answer.dtype))
            unit.add_(self._least_unit).mul_(1 if other is None else 2)
            errors = found.to(exact.dtype).sub(wanted).div_(unit)
            if not errors.isfinite().all():
                excused = ~(exact.abs() + MOST_UNITS * unit < torch.finfo(answer.dtype).max)
                excused |= part in self._overflows
                broken = ~found.isfinite() & ~excused
                if broken.any():
                    place = start + int(broken.flatten().nonzero()[0])
                    return math.inf, f"not finite: {_at(place, answer, expected)}"
                errors.masked_fill_(~(found.isfinite() & wanted.isfinite()), 0).nan_to_num_()
            signs = exact.sign().where(exact.abs() > unit, 0)  # what has cancelled away is in no average
            outward = errors * signs
            bias, total = bias + float(outward.sum()), total + float(outward.abs_().sum())
            counted += int(signs.count_nonzero())
            if float(errors.abs_().amax()) > worst:
                worst, index = float(errors.amax()), int(errors.argmax())
                place, allowed = start + index, MOST_UNITS * float(unit.flatten()[index])
            start += found.numel()
        if worst > MOST_UNITS:
            return worst / MOST_UNITS, f"{_at(place, answer, expected)}; rounding explains {allowed:.2g}"
        chance = CHANCE / math.sqrt(max(1, min(counted // _width(answer), self._different_rows[part])))
        leaning = abs(bias) / counted / (MOST_UNITS_OF_BIAS + chance)
        spread = total / counted / (MOST_UNITS_ON_AVERAGE + chance)
        how = "off" if spread > leaning else "too large" if bias > 0 else "too small"
        excess = max(leaning, spread)
        if excess <= 1:
            return excess, ""
        reason = f"{how} throughout, by {excess:.1f} times what rounding explains"
        return excess, f"{reason}; at worst {_at(place, answer, expected)}"


def _different_rows(truth: Tensor) -> float:
    """In effect. Equal rows round alike, so their errors do not average out. Rows of zeros have none."""
    sums = truth.sum(-1).flatten()
    copies = sums[sums != 0].unique(return_counts=True)[1]
    return int(copies.sum()) ** 2 / max(1, int(copies.square().sum()))


def _width(values: Tensor) -> int:
    return values.shape[-1] if values.dim() else 1


def _slices(*tensors: Tensor) -> "zip[tuple[Tensor, ...]]":
    """The same few rows of each."""
    width = _width(tensors[0])
    rows = max(1, _NUMBERS_AT_ONCE // width)
    return zip(*(tensor.reshape(-1, width).split(rows) for tensor in tensors), strict=True)


def _at(place: int, answer: Tensor, expected: Tensor) -> str:
    index = [int(coordinate) for coordinate in np.unravel_index(place, tuple(answer.shape))]
    where = f" at {index}" if index else ""
    return f"{float(answer[*index]):.7g}{where} should be {float(expected[*index]):.7g}"


def _kind(dtype: torch.dtype, shape: torch.Size) -> str:
    return f"{str(dtype).removeprefix('torch.')}{list(shape)}"
