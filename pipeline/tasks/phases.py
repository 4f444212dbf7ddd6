"""Run a phase's tasks, reusing those that an earlier run with the same fingerprint committed."""

from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

from upath import UPath

from core import storage
from core.errors import CrawlmillError, RunError
from core.formats.status import WORK
from core.full_disk import full_disk_error
from core.lease import Lease
from pipeline.sources.settings import HANG_SECONDS
from pipeline.tasks.attempt import HEARTBEAT_SUFFIX, Attempt, Commit, Downloads, Phase, Task
from pipeline.tasks.commits import CommitWriter, commit_path, load_commits
from pipeline.tasks.progress import StatusBoard

PHASES = f"{WORK}/phases"
LEFT_BY_ENDED_ATTEMPTS = (HEARTBEAT_SUFFIX, storage.PARTIAL_SUFFIX)
HEARTBEATS_UP_TO_TASKS = 100  # with more, finished tasks alone move the bar smoothly
REMOTE_HEARTBEATS_UP_TO_TASKS = 8  # each is a request
NETWORK_PATIENCE = 10  # times read.hang_seconds: one core takes minutes over a sound batch

Outcome = Commit | Exception
# Runs the tasks in any order and calls back with each outcome; the callback raises to stop the rest.
Executor = Callable[[Phase, Sequence[Task], Callable[[Task, Outcome], None]], None]


def run_here(phase: Phase, tasks: Sequence[Task], finished: Callable[[Task, Outcome], None]) -> None:
    """The executor for a test or a notebook: one task after another, in this process."""
    for task in tasks:
        try:
            outcome: Outcome = phase.attempt(task)
        except Exception as error:
            outcome = error
        finished(task, outcome)


def failure(title: str, task: Task, error: Exception) -> RunError:
    cause = str(error) if isinstance(error, CrawlmillError) else f"{type(error).__name__}: {error}"
    return RunError(f"{title} failed on {task.label}: {cause}\nFinished work is kept for the next try.")


def numbered(items: Sequence[Any], labels: Sequence[str] | None = None) -> list[Task]:
    return [Task(f"{n:05d}", labels[n] if labels else f"task {n}", item) for n, item in enumerate(items)]


class Phases:
    """Only the driver, which holds the lease, writes commit records: so a task has one winner."""

    def __init__(
        self,
        root: UPath,
        executor: Executor,
        board: StatusBoard | None = None,
        lease: Lease | None = None,
        hang_seconds: float = HANG_SECONDS,
    ) -> None:
        self.root = root
        self.executor = executor
        self.board = board
        self.lease = lease
        self.hang_seconds = hang_seconds
        self.reused: list[str] = []  # the titles of the phases that had nothing left to do
        self.phase_seconds: Counter[str] = Counter()
        self.stage_seconds: Counter[str] = Counter()
        self.peak_bytes = 0
        self._in_use: set[str] = set()

    def run(
        self,
        title: str,
        fingerprint: str,
        function: Callable[[Attempt, Any, Any], Any],
        shared: Any,
        tasks: Sequence[Task],
        on_failure: Callable[[Task, Exception], None] | None = None,
        publishes: Sequence[str] = (),
        downloads: Downloads | None = None,
        runs_network: bool = False,
    ) -> list[Any]:
        """Each task's value. A failure ends the run, unless `on_failure` takes it: its value is then None.

        `publishes` names the result folders that the tasks write to.
        """
        folder = f"{PHASES}/{title.replace(' ', '_')}-{fingerprint}"
        heartbeats = len(tasks) <= (
            HEARTBEATS_UP_TO_TASKS if storage.is_local(self.root) else REMOTE_HEARTBEATS_UP_TO_TASKS
        )
        patience = self.hang_seconds * (NETWORK_PATIENCE if runs_network else 1)
        phase = Phase(
            title, self.root, folder, function, shared, heartbeats, patience, downloads, runs_network
        )
        sizes: dict[str, int] = {}
        for listed in (folder, *publishes):
            sizes |= storage.sizes_under(self.root, listed)
        commits = load_commits(self.root, folder, [task.key for task in tasks], sizes)

        def finished(task: Task, outcome: Outcome) -> None:
            if isinstance(outcome, Exception) and (full := full_disk_error(outcome)):
                raise full
            if self.lease:
                self.lease.check_if_overdue()
            if self.board:
                self.board.finish(task, outcome)
            if isinstance(outcome, Commit):
                commits[task.key] = outcome
                if outcome.error is None:
                    return writer.write(task.key, outcome)
                outcome = RunError(outcome.error)
            if on_failure:
                return on_failure(task, outcome)
            raise failure(title, task, outcome) from outcome

        pending = [task for task in tasks if task.key not in commits]
        if self.board:
            storage.remove_files(self.root, [path for path in sizes if path.endswith(LEFT_BY_ENDED_ATTEMPTS)])
            self.board.begin(phase, pending, list(commits.values()))
        if pending:
            with CommitWriter(self.root, folder) as writer:
                self.executor(phase, pending, finished)
        else:
            self.reused.append(title)
        for key, commit in commits.items():
            self._in_use.update(commit.files, [commit_path(folder, key)])
            self.phase_seconds.update({title: commit.cpu_seconds})
            self.stage_seconds.update(commit.stage_seconds)
            self.peak_bytes = max(self.peak_bytes, commit.peak_bytes)
        return [commits[task.key].value if task.key in commits else None for task in tasks]

    def left_by_others(self, title: str, family: str, own: str, tasks: Sequence[Task]) -> list[Any]:
        """Each task's value, or None, from any run of the phase with a fingerprint `family-...` but `own`."""
        start, keys = f"{title}-{family}-", [task.key for task in tasks]
        commits: dict[str, Commit] = {}
        for phase in (self.root / PHASES).iterdir():
            if phase.name.startswith(start) and phase.name != start + own:
                folder = f"{PHASES}/{phase.name}"
                commits |= load_commits(self.root, folder, keys, storage.sizes_under(self.root, folder))
        return [commits[key].value if key in commits else None for key in keys]

    def sweep(self, folders: Sequence[str]) -> None:
        """Delete what the result does not rest on: lost attempts, and work done for other settings."""
        used = {path.split("/")[2] for path in self._in_use if path.startswith(PHASES)}
        stored = {path for folder in (PHASES, *folders) for path in storage.sizes_under(self.root, folder)}
        storage.remove_files(self.root, stored - self._in_use)
        if storage.is_local(self.root) and (self.root / PHASES).is_dir():
            for emptied in (phase for phase in (self.root / PHASES).iterdir() if phase.name not in used):
                storage.remove(emptied)
