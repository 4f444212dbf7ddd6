"""Leave steps out of a generated program."""

import dataclasses
import re

from training.ops.op import Variant
from training.tuning.case import Case
from training.tuning.fuzzing.programs import Program, with_signature


def count_steps(case: Case) -> int:
    """What it returns counts as one. Other ops have none."""
    return len(case.op.source.splitlines()) - 1 if isinstance(case.op, Program) else 0


def without_step(case: Case, variant: Variant, step: int) -> tuple[Case, Variant] | None:
    """Later steps get the states from before it. None if it does nothing, or is all that is left."""
    assert isinstance(case.op, Program)
    _, *lines = case.op.source.splitlines()
    earlier = lines[step - 1].split()[0] if step else next(iter(case.named()))
    if step == len(lines) - 1:
        lines[step] = f"    return {earlier}"
    else:
        made = lines.pop(step).split()[0]
        lines = [re.sub(rf"\b{made}\b", earlier, line) for line in lines]
    body = "".join(f"{line}\n" for line in lines)
    source, arguments = with_signature(body, case.named())
    if source == case.op.source or body.split() == ["return", earlier]:
        return None
    program = Program(source, case.op.backend)
    shorter = dataclasses.replace(case, op=program, arguments=arguments)
    return shorter, program.variants[variant.name]
