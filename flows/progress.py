"""A phase's progress on stderr: a bar in a terminal, and a line now and then in a log."""

import time
from collections.abc import Sequence
from datetime import timedelta
from typing import Self

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn

from core.formats.status import PhaseStatus
from pipeline.tasks.attempt import Phase, Task
from pipeline.tasks.phases import Outcome
from pipeline.tasks.progress import PhaseCount

SECONDS_BETWEEN_UPDATES, SECONDS_BETWEEN_LOG_LINES = 0.5, 10.0


class PhaseProgress:
    def __init__(self, phase: Phase, tasks: Sequence[Task]) -> None:
        self.count = PhaseCount(phase, tasks)
        self.last_line = self.last_update = time.monotonic()
        self.console = Console(stderr=True, markup=False, highlight=False, soft_wrap=True)
        columns = (TextColumn(f"{phase.title:<18}"), BarColumn(20), TextColumn("{task.description}"))
        self.bar = Progress(
            *columns, console=self.console, transient=True, disable=not self.console.is_terminal
        )
        self.row = self.bar.add_task("", total=len(tasks))

    def __enter__(self) -> Self:
        self.bar.start()
        return self

    def __exit__(self, error: type | None, *_: object) -> None:
        self.bar.stop()
        if not error:
            status, seconds = self.count.status(), time.monotonic() - self.count.started
            self.console.print(f"{status.title:<18} {_counts(status)}, {seconds:.1f} s")

    def finish(self, task: Task, outcome: Outcome) -> None:
        self.count.finish(task, outcome)

    def update(self) -> None:
        if time.monotonic() - self.last_update < SECONDS_BETWEEN_UPDATES:  # it reads the heartbeats
            return
        self.last_update, status = time.monotonic(), self.count.status()
        left = "?" if status.seconds_left is None else timedelta(seconds=round(status.seconds_left))
        text = f"{status.done / status.tasks:.0%}, {_counts(status)}, {left} left"
        self.bar.update(self.row, completed=status.done, description=text)
        if not self.console.is_terminal and time.monotonic() - self.last_line > SECONDS_BETWEEN_LOG_LINES:
            self.last_line = time.monotonic()
            self.console.print(f"{status.title:<18} {text}")


def _counts(status: PhaseStatus) -> str:
    rate = f", {status.records_per_second:,.0f} records/s" if status.records else ""
    return f"{status.finished:,}/{status.tasks:,} tasks{rate}"
