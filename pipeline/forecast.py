"""What --dry-run says: which work a run would reuse, and what the whole would cost."""

import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from rich.filesize import decimal

from core import storage
from core.monitor import INCREMENTAL_DEDUP, MonitorSettings
from core.report import Report
from core.status import WORK
from pipeline.curate import curate, read_and_filter
from pipeline.mixing.mix import EVERYTHING
from pipeline.sources.records import InputFile
from pipeline.steps.job import Job
from pipeline.tasks.attempt import Phase, Task
from pipeline.tasks.phases import Phases

FILES_SAMPLED, BYTES_SAMPLED = 4, 4 << 20  # the start of each
WARM_UP_BYTES = 1 << 18
ONCE_IN_A_RUN = ("train tokenizer", "mix", "merge", "sample", "insights")  # phases that do not grow
GROWING_RESULTS = ("documents", "ledger", "index", "tokens", "validation")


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

    def __str__(self) -> str:
        tokens = "" if self.tokens is None else f" with {self.tokens:,} tokens before the mix"
        hours = f"{self.cpu_hours:,.0f}" if self.cpu_hours >= 100 else f"{self.cpu_hours:.2g}"
        return (
            f"Projected from {self.sampled_records:,} records ({1 / self.scale:.2g} of the input), for a run "
            f"from nothing:\n  {hours} CPU-hours on cores like these\n"
            f"  {self.documents:,} documents{tokens}\n"
            f"  {decimal(self.result_bytes)} of results, and {decimal(self.work_bytes)} of work files"
            + "\n  The whole has more duplicates than a sample, so it will keep less."
            * (self.scale > 1)
        )


def project(job: Job) -> Projection:
    """Curates the start of a few files, in this process and in a temporary folder."""
    files, usual = job.plan.files, job.plan.estimated_bytes // len(job.plan.files)
    chosen: list[InputFile] = []
    sampled = 0
    # Small files are taken in larger numbers.
    count = min(len(files), max(FILES_SAMPLED, min(200, BYTES_SAMPLED // max(usual, 1))))
    for file in (files[len(files) * n // count] for n in range(count)):
        size = usual if file.size is None else file.size
        chosen.append(replace(file, size=size, head_bytes=BYTES_SAMPLED))
        sampled += min(size, BYTES_SAMPLED)
    scale = max(1.0, job.plan.estimated_bytes / max(sampled, 1))

    with tempfile.TemporaryDirectory(prefix="crawlmill-") as scratch:
        if scale > 1:  # or loading models and kernels would be multiplied too
            _curate_sample(job, Path(scratch, "warm-up"), [replace(chosen[0], head_bytes=WARM_UP_BYTES)])
        report = _curate_sample(job, Path(scratch, "sample"), chosen)
        root = storage.locate(Path(scratch, "sample"))
        results = sum(sum(storage.sizes_under(root, name).values()) for name in GROWING_RESULTS)
        work = sum(storage.sizes_under(root, WORK).values())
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
    )


def _curate_sample(job: Job, folder: Path, files: list[InputFile]) -> Report:
    """Without the index, which is too large to consult here, and without the mix, which needs the whole."""
    settings = {
        name: own for name, own in job.recipe.settings.items() if name not in (INCREMENTAL_DEDUP, "mix")
    }
    sample = replace(
        job,
        root=storage.locate(folder),
        recipe=replace(job.recipe, settings=settings, monitor=MonitorSettings(max_drift=None)),
        plan=replace(job.plan, files=files, split_reading=False),
        stages=[stage for stage in job.stages if stage.name in settings],
        sampler=job.sampler and replace(job.sampler, mix=EVERYTHING),
        max_failed_files=0,
        index=None,
        fixed_tokenizer=None,
    )
    with sample.claimed() as lease:
        return curate(sample, lease)
