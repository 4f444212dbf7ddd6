"""Run a phase's tasks on Ray, with a bounded number in flight. A lost worker costs only its task."""

import os
import time
from collections import Counter, deque
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import ray

from core import storage
from core.errors import RunError
from core.object_store import FAILURES
from flows.progress import PhaseProgress
from flows.workers import Actors, Tasks
from pipeline.tasks.attempt import Commit, Phase, Task
from pipeline.tasks.parcel import pack_phase
from pipeline.tasks.phases import Outcome

MOST_CRASHES, MOST_LOST_NODES, MOST_STORAGE_FAILURES = 4, 20, 3  # of one task
SECONDS_BETWEEN_UPDATES = 1.0
SECONDS_BETWEEN_RECOUNTS = 5.0


def fan_out(
    phase: Phase,
    tasks: Sequence[Task],
    finished: Callable[[Task, Outcome], None],
    workers: int | None,
    check_services: Callable[[], None],
) -> None:
    """`workers` caps the tasks in flight; None fills the cluster."""
    flight = _Flight(phase, tasks, workers)
    try:
        with PhaseProgress(phase, tasks) as progress:
            while flight.waiting or flight.running:
                check_services()
                flight.fill()
                for task, outcome in flight.outcomes():
                    progress.finish(task, outcome)
                    finished(task, outcome)
                progress.update()
    finally:
        for running in flight.running:
            flight.crew.stop(running)
        flight.crew.release_idle()


class _Flight:
    def __init__(self, phase: Phase, tasks: Sequence[Task], workers: int | None) -> None:
        self.phase, self.workers = phase, workers
        travels = bool(os.environ.get("RAY_ADDRESS")) or len(ray.nodes()) > 1
        self.parcel = [ray.put(pack_phase(phase, travels))]  # in a list, so that a worker fetches it once
        self.crew = (Actors if phase.runs_network else Tasks)(phase.title)
        self.waiting = deque(tasks)
        self.running: dict[Any, Task] = {}
        self.downloading: set[Any] = set()  # those of `running` that have not answered yet
        self.crashes: Counter[str] = Counter()
        self.lost_nodes: Counter[str] = Counter()
        self.storage_failures: Counter[str] = Counter()
        self._slots, self._recount_at = 1, 0.0

    def fill(self) -> None:
        if time.monotonic() > self._recount_at:  # a cluster grows and shrinks
            self._slots = self.crew.slots(self.workers)
            self._recount_at = time.monotonic() + SECONDS_BETWEEN_RECOUNTS
        most_downloads = self.phase.downloads.most if self.phase.downloads else self._slots
        fetch = most_downloads < self._slots  # otherwise each task can stream its file
        while self.waiting and len(self.running) < self._slots and len(self.downloading) < most_downloads:
            task = self.waiting.popleft()
            careful = task.key in self.crashes
            reference = self.crew.start(self.parcel, task, fetch, careful)
            self.running[reference] = task
            self.downloading.add(reference)
        self.crew.release_idle()

    def outcomes(self) -> Iterator[tuple[Task, Outcome]]:
        """Of the tasks that end within a moment."""
        ray.wait(list(self.running), timeout=SECONDS_BETWEEN_UPDATES)
        ready: list[Any] = ray.wait(list(self.running), num_returns=len(self.running), timeout=0)[0]
        outcome: Outcome | None
        for reference in ready:
            task = self.running[reference]
            self.downloading.discard(reference)
            try:
                if (outcome := ray.get(next(reference))) is None:
                    continue
            except ray.exceptions.RayTaskError as error:
                outcome = error.cause if isinstance(error.cause, Exception) else RunError(repr(error.cause))
                if isinstance(outcome, FAILURES) and not storage.is_local(self.phase.root):
                    outcome = self._after_storage_failure(task, outcome)
            except ray.exceptions.RayError as error:
                outcome = self._after_loss(task, error)
            del self.running[reference]
            self.crew.ended(reference, reusable=isinstance(outcome, Commit))
            if outcome is not None:
                yield task, outcome

    def _after_storage_failure(self, task: Task, error: Exception) -> Exception | None:
        """Among a snapshot's millions of requests, some fail even with their own retries."""
        self.storage_failures[task.key] += 1
        if self.storage_failures[task.key] >= MOST_STORAGE_FAILURES:
            return error
        self.waiting.appendleft(task)
        return None

    def _after_loss(self, task: Task, error: Exception) -> RunError | None:
        node_died = isinstance(error, ray.exceptions.NodeDiedError | ray.exceptions.ObjectLostError)
        node_died = node_died or "its node has died" in str(error)  # an actor's error has no such type
        (self.lost_nodes if node_died else self.crashes)[task.key] += 1
        if self.crashes[task.key] >= MOST_CRASHES or self.lost_nodes[task.key] >= MOST_LOST_NODES:
            tries = self.crashes[task.key] + self.lost_nodes[task.key]
            return RunError(f"its worker was lost {tries} times. The last: {str(error).splitlines()[0]}")
        self.waiting.appendleft(task)
        return None
