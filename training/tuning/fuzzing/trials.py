"""Run every variant that suits a case, and judge it."""

import dataclasses
from collections.abc import Collection, Iterator
from dataclasses import dataclass

import torch
from torch._dynamo.utils import counters

from training.ops.op import REFERENCE, Variant
from training.tuning.case import Case
from training.tuning.fuzzing.cases import KINDS, case_of, name_of
from training.tuning.fuzzing.programs import Backend, Program
from training.tuning.oracle import Mismatch, Oracle

COMPILE_EVERY = 10  # of the cases of each kind, as compiling takes seconds


@dataclass(frozen=True)
class Trial:
    case: Case
    variant: Variant
    mismatch: Mismatch | None
    seed: int = 0
    number: int = 0  # with the seed, `case_of` rebuilds the case from it

    def __str__(self) -> str:
        verdict = self.mismatch or "right"
        return f"case {self.number} of seed {self.seed}, {self.variant.name} on {self.case}: {verdict}"


def fuzz(
    cases: int,
    seed: int,
    device: torch.device,
    compiled: bool,
    *,
    first: int = 0,
    only: Collection[str] | None = None,
    backend: Backend = "inductor",
    compile_every: int = COMPILE_EVERY,
) -> Iterator[Trial]:
    """Of the cases numbered from `first`. `only` names ops, or "program", and skips the others' cases.

    With `compiled`, this clears dynamo's caches. `backend` compiles the programs.
    """
    for number in range(first, first + cases):
        if only is not None and name_of(number) not in only:
            continue
        case = case_of(seed, number, device)
        compiling = compiled and number // len(KINDS) % compile_every == 0
        if compiling and isinstance(case.op, Program):
            case = dataclasses.replace(case, op=Program(case.op.source, backend))
        variants = [
            variant
            for variant in case.op.variants.values()
            if (compiling or not _is_compiled(variant)) and variant.suits(*case.arguments)
        ]
        oracle = Oracle(case)
        # The reference is tried only where it stands alone: it may still raise, or overflow, or overwrite.
        for variant in [variant for variant in variants if variant.name != REFERENCE] or variants:
            mismatch = _check_compiled(oracle, variant) if _is_compiled(variant) else oracle.check(variant)
            yield Trial(case, variant, mismatch, seed, number)


def _is_compiled(variant: Variant) -> bool:
    return variant.setting == "compile" or variant.unfused is not None


def _check_compiled(oracle: Oracle, variant: Variant) -> Mismatch | None:
    """Afresh: past its limit of recompilations dynamo runs eagerly, and the trial could not fail."""
    torch.compiler.reset()
    graphs = counters["stats"]["unique_graphs"]
    with torch._dynamo.config.patch(fail_on_recompile_limit_hit=True):
        mismatch = oracle.check(variant)
    if mismatch is None and counters["stats"]["unique_graphs"] == graphs:
        return Mismatch("run", "nothing was compiled")
    return mismatch
