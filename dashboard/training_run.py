"""A training folder, finished or still being written."""

import functools
import threading
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property

import orjson
import pyarrow as pa
from upath import UPath

from core import storage
from core.errors import RunError
from core.formats.status import LEASE
from core.formats.training_folder import EVENTS_FILE, METRICS_FILE, PLAN_FILE, RECORD_FILE, TrainingOutline
from core.lease import is_held
from dashboard.queries import Row

READ_BYTES = 4 << 20
TAIL_BYTES = 256 << 10


@dataclass
class TrainingRun:
    name: str
    root: UPath

    @cached_property
    def outline(self) -> TrainingOutline:
        plan = storage.read_json(storage.inside(self.root, PLAN_FILE))
        if not isinstance(plan, dict) or "outline" not in plan:
            raise RunError(f"this run's {PLAN_FILE} is damaged. Repeat its command to write it again.")
        return TrainingOutline.model_validate(plan["outline"])

    @cached_property
    def events(self) -> list[Row]:
        """The latest."""
        return self._tail(EVENTS_FILE)

    @cached_property
    def last_steps(self) -> list[Row]:
        return [row for row in self._tail(METRICS_FILE) if _is_step(row)]

    @property
    def condition(self) -> tuple[str, str | None]:
        if (self.root / RECORD_FILE).is_file():
            return "finished", None
        if is_held(storage.inside(self.root, LEASE)):
            return "running", None
        if self.events and self.events[-1].get("event") == "failed":
            return "failed", str(self.events[-1].get("cause"))
        return "stopped", "this run was stopped before it finished. Repeat its command to resume it."

    def metrics(self) -> pa.Table:
        return _log_of(storage.inside(self.root, METRICS_FILE)).table()

    def _tail(self, name: str) -> list[Row]:
        path = storage.inside(self.root, name)
        if not path.is_file():
            return []
        start = max(0, path.stat().st_size - TAIL_BYTES)
        return list(_objects(path.fs.cat_file(path.path, start).split(b"\n")))


class _MetricsLog:
    """Parses only the lines that are new since the last look, as a run may have a million."""

    _table: pa.Table
    _end: int
    _last_line: bytes

    def __init__(self, path: UPath) -> None:
        self.path = path
        self._lock = threading.Lock()
        self._forget()

    def table(self) -> pa.Table:
        with self._lock:
            if not self.path.is_file():
                self._forget()
                return self._table
            with self.path.open("rb") as stream:
                stream.seek(self._end - len(self._last_line))
                if stream.read(len(self._last_line)) != self._last_line:  # a rollback rewrote the file
                    self._forget()
                stream.seek(self._end)
                while lines := [line for line in stream.readlines(READ_BYTES) if line.endswith(b"\n")]:
                    self._add([row for row in _objects(lines) if _is_step(row)])
                    self._end, self._last_line = self._end + sum(map(len, lines)), lines[-1]
                    stream.seek(self._end)  # the trainer may have finished a line that was passed over
            return self._table

    def _add(self, steps: list[Row]) -> None:
        if steps:
            new = pa.Table.from_struct_array(pa.array(steps))
            numeric = [field.name for field in new.schema if field.type in (pa.int64(), pa.float64())]
            new = pa.table({name: new[name].cast("f8", safe=False) for name in numeric})
            self._table = pa.concat_tables([self._table, new], promote_options="default")

    def _forget(self) -> None:
        self._table, self._end, self._last_line = pa.table({"step": pa.array([], "f8")}), 0, b""


_log_of = functools.lru_cache(maxsize=4)(_MetricsLog)


def _objects(lines: Iterable[bytes]) -> Iterator[Row]:
    for line in lines:
        try:
            value = orjson.loads(line)
        except ValueError:  # cut by a kill, or still being written
            continue
        if isinstance(value, dict):
            yield value


def _is_step(row: Row) -> bool:
    return type(row.get("step")) is int
