"""The tuner's results in words."""

from collections.abc import Iterator

from core.markdown import TextTable
from training.accounts.kernels import REJECTIONS, Kernels
from training.config.settings import Operations
from training.tuning.autotuner.block import BLOCK_NAMES, COMPILED


def may_compile(kernels: Kernels) -> bool:
    return all(COMPILED in kernels.ops[name].order for name in BLOCK_NAMES.values() if name in kernels.ops)


def winners_line(kernels: Kernels) -> str:
    return f"Kernels: {', '.join(f'{op} {winner}' for op, winner in kernels.winners.items())}."


def warnings(kernels: Kernels, settings: Operations) -> Iterator[str]:
    """All that a user would not expect."""
    for op, contest in kernels.ops.items():
        for name, entry in contest.with_verdict(*REJECTIONS).items():
            instead = (
                "Nothing can take its place" if name == contest.winner else f"The choice is {contest.winner}"
            )
            rejected = f"Rejected {op} ({name}) as {entry.verdict}: {entry.reason}. {instead}."
            yield f"{rejected} {entry.diagnosis}".strip()
        if contest.with_verdict("unproven"):
            yield f"{op} keeps its default, unproven: {contest.notes[-1]}."
    if not may_compile(kernels):
        yield "The compiled block was rejected, so training runs with compile=false, and needs more memory."
    if settings.fp8 and (excuse := _why_no_fp8(kernels)):
        yield f"fp8=true has no effect: {excuse}. The blocks multiply in {settings.precision}."


def _why_no_fp8(kernels: Kernels) -> str | None:
    entry = kernels.ops["linear"].entries["fp8"]
    if entry.verdict == "unsuited":
        return "FP8 needs a GPU of compute capability 8.9 or more, and widths that are multiples of 16"
    if entry.verdict != "proven":
        return f"its variant is {entry.verdict}"
    return None if kernels.ops["linear"].winner == "fp8" else "it is not clearly faster at these shapes"


def table(kernels: Kernels) -> TextTable:
    rows = []
    for op, contest in kernels.ops.items():
        for place, (name, entry) in enumerate(contest.entries.items()):
            time = "" if entry.seconds is None else f"{1000 * entry.seconds:,.2f}"
            verdict = f"{entry.verdict}: {entry.reason}" if entry.reason else entry.verdict
            rows.append(["" if place else op, name, time, "*" * (name == contest.winner), verdict])
    return TextTable(["Op", "Variant", "ms a pass", "Wins", "Verdict"], rows, range(2, 3))
