"""Compare a kernel's answer with its plain version's, and describe a difference."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from random import Random
from typing import Any

import numpy as np

from pipeline.kernel_checks.case import Case, draw_case
from pipeline.kernel_checks.shrinking import shrink

Version = Callable[..., Any]  # takes a Case, and its settings by name
_SHOWN = 400  # characters of a value


@dataclass(frozen=True)
class KernelCheck:
    name: str
    cases: int  # that were run
    mismatch: str | None  # the shrunk input and both answers, in printable ASCII


@dataclass(frozen=True)
class Check:
    name: str
    kernel: Version
    plain: Version
    parts: Sequence[str] = ()  # of texts: what the kernel looks for
    settings: Mapping[str, Sequence[Any]] = field(default_factory=dict)  # values to draw, simplest first
    any_character: bool = True  # whether the plain version holds for all of Unicode

    def run(self, cases: int, seed: int) -> KernelCheck:
        for number in range(cases):
            draw = Random(f"{self.name} {seed} {number}")
            case = draw_case(draw, self.parts, self.settings, self.any_character)
            if answers := self.difference(case):
                case, answers = shrink(case, answers, self.difference, self.settings)
                return KernelCheck(self.name, number + 1, _describe(case, *answers))
        return KernelCheck(self.name, cases, None)

    def difference(self, case: Case) -> tuple[str, str] | None:
        """The kernel's answer and the plain one, unless they agree."""
        try:
            expected = _as_lists(self.plain(case, **case.settings))
        except Exception as error:
            # Where uncompiled Python finds an index out of range, the kernel would damage memory.
            return "not run", f"raised {error!a}"
        try:
            found = _as_lists(self.kernel(case, **case.settings))
        except Exception as error:
            return f"raised {error!a}", ascii(expected)
        return None if _agree(found, expected) else (ascii(found), ascii(expected))


def each_row(version: Version) -> Version:
    """For a function of one Row. As a plain version, it also shows that no row affects another."""
    return lambda case, **settings: [version(row, **settings) for row in case.rows]


def _as_lists(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    return [_as_lists(item) for item in value] if isinstance(value, list | tuple) else value


def _agree(found: Any, expected: Any) -> bool:
    """Exactly, but for floats, which may be rounded to 32 bits or added in another order."""
    if found == expected:
        return True
    if isinstance(found, list) and isinstance(expected, list):
        return len(found) == len(expected) and all(map(_agree, found, expected))
    both_floats = isinstance(found, float) and isinstance(expected, float)
    return both_floats and math.isclose(found, expected, rel_tol=1e-6, abs_tol=1e-9)


def _describe(case: Case, found: str, expected: str) -> str:
    differs_at = next((at for at, each in enumerate(found) if each != expected[at : at + 1]), len(found))
    start = max(differs_at - _SHOWN // 2, 0) if max(len(found), len(expected)) > _SHOWN else 0
    lines = [f"input:  {case!a}"]  # whole, since it is what reproduces the fault
    for label, answer in (("kernel:", found), ("plain: ", expected)):
        before, after = "..." * (start > 0), "..." * (len(answer) > start + _SHOWN)
        lines.append(f"{label} {before}{answer[start : start + _SHOWN]}{after}")
    return "\n".join(lines)
