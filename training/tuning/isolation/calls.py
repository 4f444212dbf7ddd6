"""Find the first wrong op inside a program or a block, by judging each call on the input that it got."""

from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from training.ops.catalogue import OPS
from training.ops.op import Op, Variant, intercepted
from training.tuning.case import Case
from training.tuning.isolation.probe import Probe, is_backward
from training.tuning.oracle import Oracle


@dataclass(frozen=True)
class Call:
    case: Case
    variant: Variant
    place: str


def case_of(op: Op, arguments: tuple[Any, ...]) -> Case:
    """A live call, cut off from its graph. It shares the tensors' memory, and so their strides."""
    return Case(
        op,
        tuple(
            value.detach().requires_grad_(value.requires_grad) if isinstance(value, Tensor) else value
            for value in arguments
        ),
    )


def first_wrong_call(case: Case, variant: Variant, probe: Probe) -> Call | None:
    """The first with a wrong output, or else the first that the backward pass meets: the last."""
    if case.op.name in OPS:
        return None
    made: list[tuple[Case, Variant]] = []

    def record(op: Op, *arguments: Any) -> Tensor:
        made.append((case_of(op, arguments), op.chosen_for(*arguments)))
        return made[-1][1].run(*arguments)

    # If a call raises, it is the last one recorded, and its trial shows that.
    with intercepted(OPS.values(), record), torch.enable_grad(), suppress(Exception):
        variant.run(*case.arguments)
    found = None
    for number, (inner, chosen) in enumerate(made, 1):
        if mismatch := probe(Oracle(inner), chosen):
            found = Call(inner, chosen, f"call {number} of {len(made)} in {case.op.name}")
            if not is_backward(mismatch):
                break
    return found
