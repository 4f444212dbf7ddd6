"""What --dry-run says: which work a run would reuse, and what the whole would cost."""

import contextlib
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from rich.filesize import decimal

from core import storage
from core.errors import RunError
from core.formats.monitor import INCREMENTAL_DEDUP, MonitorSettings
from core.formats.report import Report
from core.formats.status import WORK
from pipeline.curate import curate, read_and_filter
from pipeline.mixing.mix import EVERYTHING
from pipeline.sources.records import InputFile
from pipeline.sources.robots_files import RobotsFiles
from pipeline.sources.sampling import take_sample
from pipeline.steps.job import Job
from pipeline.tasks.attempt import Phase, Task
from pipeline.tasks.phases import Phases

WARM_UP_BYTES = 1 << 18
ONCE_IN_A_RUN = ("train tokenizer", "mix", "merge", "sample", "insights")  # phases that do not grow
GROWING_RESULTS = ("documents", "ledger", "index", "tokens", "validation", "annealing")


class _FirstWorkError(Exception):
    def __init__(self, title: str, tasks: int) -> None:
        self.title, self.tasks = title, tasks


def what_would_run(job: Job) -> str:
    if job.finished_report():
        return "Would do nothing: the folder is up to date."

    def stop(phase: Phase, tasks: Sequence[Task], _: object) -> None:
        raise _FirstWorkError(phase.title, len(tasks))

    phases = Phases(job.root, stop)
    try:
        read_and_filter(job, phases)
        rest = "write the results"
    except _FirstWorkError as first:
        rest = f"run '{first.title}' ({first.tasks:,} task(s)) and all that follows"
    reused = ", ".join(dict.fromkeys(phases.reused))
    return f"Would reuse {reused}; then {rest}." if reused else f"Would {rest}."


@dataclass(frozen=True)
class Projection:
    sampled_records: int
    scale: float  # the inputs' size over the sample's
    cpu_hours: float
    documents: int
    tokens: int | None  # of all kept documents, before the mix
    result_bytes: int
    work_bytes: int
    robots_files: int  # which the sample goes without

    def __str__(self) -> str:
        tokens = "" if self.tokens is None else f" with {self.tokens:,} tokens before the mix"
        hours = f"{self.cpu_hours:,.0f}" if self.cpu_hours >= 100 else f"{self.cpu_hours:.2g}"
        return (
            f"Projected from {self.sampled_records:,} records ({1 / self.scale:.2g} of the input), for a run "
            f"from nothing:\n  {hours} CPU-hours on cores like these\n"
            f"  {self.documents:,} documents{tokens}\n"
            f"  {decimal(self.result_bytes)} of results, and {decimal(self.work_bytes)} of work files"
            + "\n  The whole has more duplicates than a sample, so it will keep less." * (self.scale > 1)
            + f"\n  Not counted: {self.robots_files:,} file(s) of robots.txt captures, and what they bar."
            * (self.robots_files > 0)
        )


def project(job: Job) -> Projection:
    """Curates a sample, in this process and in a temporary folder."""
    total = job.plan.estimated_bytes
    with tempfile.TemporaryDirectory(prefix="crawlmill-") as scratch:
        sample = take_sample(job.plan.files, total, job.recipe.read, Path(scratch))
        chosen = [file for file, _ in sample]
        if sum(size for _, size in sample) < total:  # or loading models and kernels would be multiplied too
            with contextlib.suppress(RunError):
                _curate_sample(job, Path(scratch, "warm-up"), [replace(chosen[0], head_bytes=WARM_UP_BYTES)])
        report = _curate_sample(job, Path(scratch, "sample"), chosen)
        root = storage.locate(Path(scratch, "sample"))
        results = sum(sum(storage.sizes_under(root, name).values()) for name in GROWING_RESULTS)
        work = sum(storage.sizes_under(root, WORK).values())
    failed = {file.path for file in report.failed_files}
    sampled = sum(size for file, size in sample if file.path not in failed)
    scale = max(1.0, total / sampled) if sampled else 1.0
    seconds = sum(
        s * (1 if title in ONCE_IN_A_RUN else scale) for title, s in report.timings.cpu_seconds.items()
    )
    splits = [split.tokens for split in (report.train, report.validation) if split]
    return Projection(
        sampled_records=report.records,
        scale=scale,
        cpu_hours=seconds / 3600,
        documents=round(report.documents * scale),
        tokens=round(sum(splits) * scale) if splits else None,
        result_bytes=round(results * scale),
        work_bytes=round(work * scale),
        robots_files=len(job.plan.robots.files),
    )


def _curate_sample(job: Job, folder: Path, files: list[InputFile]) -> Report:
    """Without the index and the robots files, which are too large, and the mix, which needs the whole."""
    settings = {
        name: own for name, own in job.recipe.settings.items() if name not in (INCREMENTAL_DEDUP, "mix")
    }
    sample = replace(
        job,
        root=storage.locate(folder),
        recipe=replace(job.recipe, settings=settings, monitor=MonitorSettings(max_drift=None)),
        plan=replace(job.plan, files=files, split_reading=False, robots=RobotsFiles()),
        stages=[stage for stage in job.stages if stage.name in settings],
        sampler=job.sampler and replace(job.sampler, mix=EVERYTHING),
        index=None,
        fixed_tokenizer=None,
    )
    with sample.claimed() as lease:
        return curate(sample, lease)
