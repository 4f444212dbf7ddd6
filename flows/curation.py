"""The curation flow: one Prefect task for each phase, which fans its work out over Ray."""

import logging
import signal
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import TypeVar

import prefect
from prefect.cache_policies import NO_CACHE

from core.formats.report import Report
from core.lease import Lease
from core.signals import handled_by
from flows.fan_out import fan_out
from flows.yields import announce
from pipeline.curate import curate
from pipeline.steps.job import Job
from pipeline.tasks.attempt import Phase, Task
from pipeline.tasks.phases import Outcome

Result = TypeVar("Result")


def run_flow(job: Job, lease: Lease, workers: int | None, check_services: Callable[[], None]) -> Report:
    @prefect.flow(name="crawlmill-curate", persist_result=False)
    def curation(recipe: str, inputs: list[str], out: str) -> Report:
        """The parameters are for the people who read Prefect's UI."""
        with sigterm_interrupts():
            report = run_phases(job, lease, workers, check_services)
            announce(job, report)
            return report

    with quiet_console():
        return curation(job.recipe.name, job.plan.inputs[:20], str(job.root))


def run_phases(job: Job, lease: Lease, workers: int | None, check_services: Callable[[], None]) -> Report:
    def execute(phase: Phase, tasks: Sequence[Task], finished: Callable[[Task, Outcome], None]) -> None:
        as_task(phase.title, lambda: fan_out(phase, tasks, finished, workers, check_services))

    return curate(job, lease, execute)


def as_task(name: str, work: Callable[[], Result]) -> Result:
    """Reuse is decided by fingerprints in the run folder, so Prefect caches and stores nothing."""

    @prefect.task(name=name, cache_policy=NO_CACHE, persist_result=False)
    def run() -> Result:
        return work()

    return run()


@contextmanager
def sigterm_interrupts() -> Iterator[None]:
    """Prefect's handler raises an error that Ray's `wait` cannot pass on. Both understand Ctrl-C."""
    with handled_by(signal.default_int_handler, signal.SIGTERM):
        yield


@contextmanager
def quiet_console() -> Iterator[None]:
    """Prefect's log, tracebacks included, goes to its server. The terminal shows our progress and errors."""

    def not_prefect(record: logging.LogRecord) -> bool:
        return not record.name.startswith("prefect")

    consoles = logging.getLogger().handlers
    for handler in consoles:
        handler.addFilter(not_prefect)
    try:
        yield
    finally:
        for handler in consoles:
            handler.removeFilter(not_prefect)
