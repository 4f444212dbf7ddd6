"""One try at one task. It writes under a name of its own, since a try thought dead may still be writing."""

import resource
import secrets
import sys
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa
from upath import UPath

from core import storage
from core.formats.manifest import StoredFile
from core.object_store import FAILURES
from pipeline.tasks.isolation import Guard

SECONDS_BETWEEN_HEARTBEATS = 2.0
HEARTBEAT_SUFFIX = ".progress"


@dataclass
class Commit:
    """The small record that names a task's winning attempt. `value` is JSON."""

    value: Any
    files: dict[str, int]  # sizes, by path from the run folder
    records: int
    cpu_seconds: float
    stage_seconds: dict[str, float]
    peak_bytes: int
    error: str | None = None  # set when `value` covers only a part of the input
    fates: dict[str, dict[str, int]] = field(default_factory=dict)  # by stage and reason; "" is kept


@dataclass(frozen=True)
class Task:
    key: str  # names its commit record
    label: str  # names it to the user
    item: Any


@dataclass(frozen=True)
class Downloads:
    """A cap on the tasks that download at once, in the whole cluster."""

    most: int
    fetch: Callable[[Any], AbstractContextManager[Any]]  # a task's item -> the same with a local copy


@dataclass(frozen=True)
class Phase:
    """What the tasks of a phase have in common. It is sent to each worker once."""

    title: str
    root: UPath
    folder: str
    function: Callable[["Attempt", Any, Any], Any]  # (attempt, shared, item) -> the commit's value
    shared: Any
    heartbeats: bool
    hang_seconds: float
    downloads: Downloads | None = None
    runs_network: bool = False  # a neural one

    def heartbeat_path(self, task: Task) -> UPath:
        return self.root / self.folder / f"{task.key}{HEARTBEAT_SUFFIX}"

    def attempt(self, task: Task) -> Commit:
        return self._finish(Attempt(self, task, Guard()), task.item)

    def steps(self, task: Task, guard: Guard, fetch: bool) -> Iterator[Commit | None]:
        """The commit. With `fetch`, None comes first and says that the download is over."""
        attempt = Attempt(self, task, guard)
        with ExitStack() as stack:
            item = task.item
            if fetch and self.downloads:
                item = stack.enter_context(self.downloads.fetch(item))
                yield None
            commit = self._finish(attempt, item)
        yield commit

    def _finish(self, attempt: "Attempt", item: Any) -> Commit:
        value = self.function(attempt, self.shared, item)
        pa.default_memory_pool().release_unused()  # or it would add to the next task's peak
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
        seconds: dict[str, float] = dict(attempt.seconds)
        fates = {stage: dict(own) for stage, own in attempt.fates.items()}
        return Commit(
            value, attempt.files, attempt.records, attempt.cpu_seconds, seconds, peak, attempt.error, fates
        )


@dataclass
class Attempt:
    phase: Phase
    task: Task
    guard: Guard
    name: str = field(default_factory=lambda: secrets.token_hex(4))
    files: dict[str, int] = field(default_factory=dict)
    records: int = 0
    seconds: Counter[str] = field(default_factory=Counter)
    error: str | None = None
    fates: dict[str, Counter[str]] = field(default_factory=dict)
    last_heartbeat: float = field(default_factory=time.monotonic)
    first_cpu_second: float = field(default_factory=time.process_time)

    @property
    def cpu_seconds(self) -> float:
        return time.process_time() - self.first_cpu_second

    @property
    def root(self) -> UPath:
        return self.phase.root

    def new_path(self, suffix: str) -> str:
        return f"{self.phase.folder}/{self.task.key}.{self.name}.{suffix}"

    @contextmanager
    def create(self, path: str) -> Iterator[Any]:
        """Write a work file."""
        with storage.create(self.root / path) as stream:
            yield stream
            self.files[path] = stream.tell()

    @contextmanager
    def publish(self, path: str) -> Iterator[tuple[storage.ChecksumWriter, StoredFile]]:
        """Write a result under its final name. Every attempt writes the same bytes, so any may win."""
        entry = StoredFile(path=path, size=0, sha256="")
        with self.create(path) as stream:
            writer = storage.ChecksumWriter(stream)
            yield writer, entry
        entry.size, entry.sha256 = writer.size, writer.sha256.hexdigest()

    @contextmanager
    def timing(self, stage: str) -> Iterator[None]:
        started = time.process_time()
        try:
            yield
        finally:
            self.seconds[stage] += time.process_time() - started  # type: ignore[assignment]

    def count_fates(self, stage: str, reasons: pa.StringArray) -> None:
        self.fates.setdefault(stage, Counter()).update(reasons.fill_null("").to_pylist())

    def advance(self, records: int, fraction: float = 0.0) -> None:
        """Count records, and now and then let the driver know."""
        self.records += records
        if self.phase.heartbeats and time.monotonic() - self.last_heartbeat > SECONDS_BETWEEN_HEARTBEATS:
            self.last_heartbeat = time.monotonic()
            beat = [self.records, min(fraction, 0.99), self.cpu_seconds]
            with suppress(*FAILURES):
                storage.write_json(self.phase.heartbeat_path(self.task), beat)
