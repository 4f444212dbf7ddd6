"""Hold a run's yield against its bands and against earlier runs."""

import contextlib
from collections.abc import Iterator

from upath import UPath

from core import storage
from core.config import printable
from core.errors import CrawlmillError, RunError, UsageError
from core.formats.monitor import History, band_alarms, drift_alarms
from core.formats.report import Report
from pipeline.steps.job import Job


def with_alarms(job: Job, report: Report) -> Report:
    """With all that a finished run can take from a new command without doing any work again."""
    report = report.model_copy(update={"monitor": job.recipe.monitor, "files_listed": job.plan.files_listed})
    drifts = drift_alarms(History("", report), _others(job, report), report.monitor.history is not None)
    alarms = [*band_alarms(report), *drifts]
    return report.model_copy(update={"alarms": alarms})


def stop_on_alarms(job: Job, report: Report) -> None:
    if report.alarms and report.monitor.on_alarm == "fail":
        listed = "".join(f"\n  {alarm.message}" for alarm in report.alarms)
        raise RunError(
            f"the yield raised an alarm:{listed}\nThe result is whole: see `crawlmill dashboard {job.root}`. "
            "To accept it, repeat the command with --set monitor.on_alarm=warn."
        )


def check_history(root: UPath, history: list[str] | None) -> None:
    """A mistyped folder would silence every alarm. The first of a series may name its own parent."""
    for name in history or ():
        folder = storage.locate(name)
        if not folder.is_dir() and folder not in root.parents:
            raise UsageError(f"monitor.history: {name} is not a folder. Name a run, or a folder of runs.")


def _others(job: Job, report: Report) -> list[History]:
    history = report.monitor.history
    if report.monitor.max_drift is None or (history is None and not report.snapshot):
        return []
    places = [job.root.parent] if history is None else [storage.locate(name) for name in history]
    folders = {folder for place in places for folder in _with_children(place)} - {job.root}
    return [other for folder in sorted(folders, key=str) for other in _run_in(folder)]


def _with_children(place: UPath) -> Iterator[UPath]:
    yield place
    with contextlib.suppress(OSError):
        yield from place.iterdir()


def _run_in(folder: UPath) -> Iterator[History]:
    with contextlib.suppress(CrawlmillError, OSError):  # not a run, or not a whole one
        yield History(printable(folder.name), Report.load(folder))
