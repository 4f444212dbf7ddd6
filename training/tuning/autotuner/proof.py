"""Whether a variant is right on one case: by float64, by the default, and by its own earlier answers."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from training.accounts.kernels import Entry
from training.ops.op import Kernel, Variant, wide
from training.tuning.case import OUTPUT, Answers, Case, Overwritten
from training.tuning.oracle import Oracle

REPEATS = 2
LAST_BITS = "its repeats differ in their last bits"


def prove(oracle: Oracle, variant: Variant, default: Answers | None) -> tuple[Entry, Answers | None]:
    """With its answers, if it is proven. `default` holds those of a proven default."""
    case, rounds_to = oracle.case, variant.rounds_to
    try:
        first, repeatable = case.guarded_answers(variant.run), True
    except Overwritten as name:
        return Entry(verdict="wrong", reason=f"{name}: overwritten"), None
    if mismatch := oracle.judge(first, rounds_to):
        return Entry(verdict="wrong", reason=str(mismatch)), None
    if default and (mismatch := oracle.judge(first, rounds_to, against=default)):
        return Entry(verdict="wrong", reason=f"against the default, {mismatch}"), None
    for repeat in range(REPEATS):
        again = case.answers(_interrupted(variant.run) if repeat else variant.run)
        if not _same(again, first):
            if mismatch := oracle.judge(again, rounds_to) or oracle.judge(again, rounds_to, against=first):
                return Entry(verdict="wrong", reason=f"when repeated, {mismatch}"), None
            repeatable = False
        del again
    entry = _by_repeats(repeatable, first)
    return entry, first if entry.verdict == "proven" else None


def _interrupted(kernel: Kernel) -> Kernel:
    """As in a model, where the next layer's call comes before this one's backward pass."""

    def run(first: Tensor, *others: Any) -> Tensor:
        output = kernel(first, *others)
        kernel((first.detach() / 2).requires_grad_(first.requires_grad), *others)
        return output

    return run


def in_float32(reference: Variant) -> Variant:
    """In 16 bits, a reference can be further from the truth than a right kernel is."""

    def run(*arguments: Any) -> Tensor:
        is_float = [isinstance(each, Tensor) and each.is_floating_point() for each in arguments]
        return reference.run(
            *(each.float() if cast else each for each, cast in zip(arguments, is_float, strict=True))
        )

    return Variant(reference.name, run)


def repeated_exactly(case: Case, variant: Variant) -> Entry:
    first = case.answers(variant.run)
    return _by_repeats(all(_same(case.answers(variant.run), first) for _ in range(REPEATS)), first)


def _same(answers: Answers, others: Answers) -> bool:
    return all(torch.equal(answers[part], others[part]) for part in answers)


def _by_repeats(same: bool, answers: Answers) -> Entry:
    """A GPU's best kernels add with atomics, in no fixed order. On a CPU a run resumes to the same bits."""
    if not same and answers[OUTPUT].is_cpu:
        return Entry(verdict="unrepeatable", reason=f"{LAST_BITS}, so a run could not resume exactly")
    return Entry(verdict="proven", reason="" if same else LAST_BITS)


def compare_roughly(case: Case, variants: Sequence[Variant], beat: Callable[[], None]) -> dict[str, Entry]:
    """Where there is no float64 answer, half the digits must agree with those of the first that has any.

    That finds what only a large call shows, such as an index that overflows.
    """
    dtype = next(value.dtype for value in case.arguments if isinstance(value, Tensor))
    yardstick: Answers = {}
    entries, first = {}, ""
    for variant in variants:
        beat()
        try:
            answers = case.answers(variant.run)
            fault = _rough_fault(answers, yardstick, first, variant.rounds_to or dtype)
        except Exception as error:
            entries[variant.name] = rejection_for(error)
            continue
        entries[variant.name] = Entry(verdict="wrong" if fault else "proven", reason=fault)
        if not (yardstick or fault or variant.rounds_to):
            yardstick, first = answers, variant.name
        del answers
    return entries


def _rough_fault(answers: Answers, yardstick: Answers, name: str, dtype: torch.dtype) -> str:
    for part, answer in answers.items():
        if not answer.isfinite().all():
            return f"{part}: not finite at the real shape"
        if yardstick:
            error, size = norm(answer - yardstick[part]), norm(yardstick[part])
            if error > math.sqrt(torch.finfo(dtype).eps) * size:
                return f"{part}: at the real shape, {error:.3g} away from {name}'s, whose norm is {size:.3g}"
    return ""


def norm(values: Tensor) -> float:
    return float(torch.linalg.vector_norm(values, dtype=wide(values)))


def is_out_of_memory(error: Exception) -> bool:
    """A CPU's allocator raises a plain RuntimeError."""
    return isinstance(error, torch.OutOfMemoryError | MemoryError) or "can't allocate memory" in str(error)


def rejection_for(error: Exception) -> Entry:
    return Entry(verdict="out of memory" if is_out_of_memory(error) else "failed", reason=summary(error))


def summary(error: Exception) -> str:
    lines = [line.strip() for line in str(error).splitlines() if line.strip()]
    # A compiler's first line ends in a colon, and its second has the cause.
    text = " ".join(lines[: 2 if lines and lines[0].endswith(":") else 1])
    return f"{type(error).__name__}: {text[:300].rstrip('.')}".removesuffix(": ")
