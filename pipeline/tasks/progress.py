"""How far a run has come: for the terminal, and in work/status.json for the dashboard."""

import contextlib
import threading
import time
from collections.abc import Iterable, Sequence
from typing import Self

from upath import UPath

from core import storage
from core.errors import CrawlmillError
from core.formats.manifest import FailedFile
from core.formats.status import PhaseStatus, RunStatus
from core.full_disk import full_disk_error
from core.object_store import FAILURES
from pipeline.tasks.attempt import SECONDS_BETWEEN_HEARTBEATS, Commit, Phase, Task

SECONDS_BETWEEN_WRITES = 1.0
SECONDS_BETWEEN_UPLOADS = 10.0
FAILURES_NAMED = 100


class PhaseCount:
    """Rate and time left go by this invocation's work alone."""

    def __init__(self, phase: Phase, pending: Sequence[Task], reused: Iterable[Commit] = ()) -> None:
        self.phase = phase
        self.pending = {task.key: task for task in pending}
        self.finished = self.records = 0
        self.cpu_seconds = 0.0
        for commit in reused:
            self._add(commit)
        self.reused, self.reused_records = self.finished, self.records
        self.tasks = self.reused + len(pending)
        self.started = self.last_finish = time.monotonic()

    def finish(self, task: Task, outcome: Commit | Exception) -> None:
        del self.pending[task.key]
        self._add(outcome)
        self.last_finish = time.monotonic()

    def status(self) -> PhaseStatus:
        seconds = (time.monotonic() if self.pending else self.last_finish) - self.started
        records, done, cpu_seconds = self.records, float(self.finished), self.cpu_seconds
        if self.phase.heartbeats and seconds > SECONDS_BETWEEN_HEARTBEATS:
            for task in self.pending.values():
                if beat := storage.read_json(self.phase.heartbeat_path(task)):
                    records, done, cpu_seconds = records + beat[0], done + beat[1], cpu_seconds + beat[2]
        fresh = done - self.reused
        return PhaseStatus(
            title=self.phase.title,
            tasks=self.tasks,
            finished=self.finished,
            done=done,
            records=records,
            cpu_seconds=cpu_seconds,
            records_per_second=(records - self.reused_records) / seconds if seconds else 0,
            seconds_left=seconds * (self.tasks - done) / fresh if fresh else None,
        )

    def _add(self, outcome: Commit | Exception) -> None:
        self.finished += 1
        if isinstance(outcome, Commit):
            self.records += outcome.records
            self.cpu_seconds += outcome.cpu_seconds


def save_status(root: UPath, status: RunStatus) -> None:
    with contextlib.suppress(*FAILURES):  # no run should fail for its status
        storage.write_bytes(root / RunStatus.file_name, status.to_json().encode())


class StatusBoard:
    """Writes from a thread, as the driver may wait long for one task."""

    def __init__(self, root: UPath, status: RunStatus) -> None:
        self.root = root
        self.status = status
        self._phases: list[PhaseCount] = []
        self._lock = threading.Lock()
        self._ended = threading.Event()
        self._writer = threading.Thread(target=self._keep_writing, daemon=True)

    def __enter__(self) -> Self:
        self.status.state = "running"
        self._writer.start()
        return self

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        self._ended.set()
        self._writer.join()
        if isinstance(error, Exception):
            error = full_disk_error(error) or error
            self.status.state = "failed"
            self.status.error = str(error) if isinstance(error, CrawlmillError) else repr(error)
        else:
            self.status.state = "stopped" if error else "finished"
        self._write()

    def begin(self, phase: Phase, pending: Sequence[Task], reused: Sequence[Commit]) -> None:
        with self._lock:
            self._phases.append(PhaseCount(phase, pending, reused))
            for commit in reused:
                self._count_fates(commit)

    def finish(self, task: Task, outcome: Commit | Exception) -> None:
        with self._lock:
            self._phases[-1].finish(task, outcome)
            error, records = str(outcome), 0
            if isinstance(outcome, Commit):
                self._count_fates(outcome)
                error, records = outcome.error or "", outcome.records
            if error:
                self.status.files_failed += 1
                if len(self.status.failed_files) < FAILURES_NAMED:
                    failed = FailedFile(path=task.label, error=error, records_kept=records)
                    self.status.failed_files.append(failed)

    def _count_fates(self, commit: Commit) -> None:
        for name, fates in commit.fates.items():
            stage = self.status.stages[name]
            stage.entered += sum(fates.values())
            for reason in filter(None, fates):
                stage.dropped[reason] = stage.dropped.get(reason, 0) + fates[reason]

    def _keep_writing(self) -> None:
        pause = SECONDS_BETWEEN_WRITES if storage.is_local(self.root) else SECONDS_BETWEEN_UPLOADS
        while not self._ended.wait(pause):
            self._write()

    def _write(self) -> None:
        with self._lock, contextlib.suppress(*FAILURES):
            self.status.phases = [phase.status() for phase in self._phases]
            self.status.updated = time.time()
            save_status(self.root, self.status)
