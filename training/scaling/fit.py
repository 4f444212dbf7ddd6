"""Both laws of a file of runs: the format of fit.json, and the same in words."""

from pathlib import Path

import numpy as np
import orjson
import pydantic

from core.errors import UsageError
from core.formats.versions import refuse_newer
from core.user_files.text import read_text
from training.scaling.isoflop import Budget, IsoFlop, fit_isoflop
from training.scaling.parametric import CONFIDENCE, EXPONENTS, Law, bootstrap, fit_law
from training.scaling.runs import MAX_CHARACTERS, Runs

FORMAT_VERSION = 1
RUNS_FOR_INTERVALS = 10


class Counts(pydantic.BaseModel):
    """read = fitted + diverged + dropped"""

    read: int
    fitted: int
    diverged: int
    dropped: int  # as the highest losses


class Fit(Law):
    format_version: int = FORMAT_VERSION
    intervals: dict[str, tuple[float, float]]
    runs: Counts
    flops: tuple[pydantic.PositiveFloat, pydantic.PositiveFloat]  # the least and the most of a fitted run
    typical_error: float  # the median share by which the law misses a run's loss
    isoflop: IsoFlop

    @property
    def doubts(self) -> list[str]:
        """Why the law or its intervals should not be trusted."""
        low, high = EXPONENTS[0] * 1.01, EXPONENTS[1] / 1.01
        spans = {name: self.intervals[name] for name in ("alpha", "beta") if name in self.intervals}
        loose = [name for name, (least, most) in spans.items() if least < low or most > high]
        doubts = [f"These runs do not settle {' or '.join(loose)}. Add budgets and sizes."] if loose else []
        if self.runs.fitted < RUNS_FOR_INTERVALS:
            doubts.append(f"With under {RUNS_FOR_INTERVALS} runs, the fit's intervals are often too narrow.")
        return doubts

    def to_json(self) -> str:
        return self.model_dump_json(indent=2) + "\n"


def fit_runs(runs: Runs, drop_highest: int = 0) -> tuple[Fit, Runs]:
    """Also gives the runs that were fitted. The rows' order does not count."""
    finite = runs[np.isfinite(runs.loss)]
    order = np.lexsort((finite.tokens, finite.parameters, finite.loss))
    kept = finite[order[: max(0, len(finite) - drop_highest)]]
    counts = Counts(
        read=len(runs), fitted=len(kept), diverged=len(runs) - len(finite), dropped=len(finite) - len(kept)
    )
    try:
        law = fit_law(kept)
    except UsageError as error:
        raise UsageError(f"{error} {_counted(counts)}") from None
    fit = Fit(
        **law.model_dump(),
        intervals=bootstrap(kept, law),
        runs=counts,
        flops=(kept.flops.min(), kept.flops.max()),
        typical_error=np.median(np.abs(law.loss(kept.parameters, kept.tokens) / kept.loss - 1)),
        isoflop=fit_isoflop(kept),
    )
    return fit, kept


def read_fit(path: Path) -> Fit:
    way_out = "Give a sweep's fit.json, or what `crawlmill scaling fit RUNS.csv --json` prints."
    try:
        values = orjson.loads(read_text(path, MAX_CHARACTERS, way_out))
        refuse_newer(path, isinstance(values, dict) and values.get("format_version"), FORMAT_VERSION)
        return Fit.model_validate(values)
    except ValueError:
        raise UsageError(f"{path} is not a whole fit. {way_out}") from None


def in_words(fit: Fit) -> str:
    isoflop, share = fit.isoflop, fit.beta / (fit.alpha + fit.beta)
    lines = [_counted(fit.runs), "", f"loss = E + A / N^alpha + B / D^beta, with {CONFIDENCE:.0%} intervals"]
    for name, (low, high) in fit.intervals.items():
        lines.append(f"  {name:<6}{getattr(fit, name):<11.5g} ({low:.4g} to {high:.4g})")
    lines += [
        f"It misses the typical run by {fit.typical_error:.2%}. "
        f"The best size grows as FLOPs^{share:.3f}, and the best tokens as FLOPs^{1 - share:.3f}.",
        "",
        f"IsoFLOP: {len(isoflop.budgets)} budget(s), and {isoflop.runs_in_no_budget:,} run(s) in none",
        *map(_budget_line, isoflop.budgets),
    ]
    if isoflop.law:
        lines.append(f"The best tokens are {isoflop.law.k:.4g} x FLOPs^{isoflop.law.a:.4f}.")
    else:
        lines.append(f"There is no IsoFLOP law: {isoflop.no_law}.")
    return "\n".join([*lines, *(f"Warning: {doubt}" for doubt in fit.doubts)])


def _counted(runs: Counts) -> str:
    return (
        f"Of {runs.read:,} run(s), {runs.diverged:,} diverged, {runs.dropped:,} were dropped as the highest "
        f"losses, and {runs.fitted:,} remain."
    )


def _budget_line(budget: Budget) -> str:
    start = f"  {budget.flops:.2e} FLOPs, {budget.runs:>2} runs:"
    if budget.unused:
        return f"{start} not used, as {budget.unused}"
    return f"{start} {budget.parameters:.2e} parameters on {budget.tokens:.2e} tokens, loss {budget.loss:.4f}"
