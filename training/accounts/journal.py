"""metrics.jsonl, a line for each step, and events.jsonl, a line for all else that befell a run."""

import json
import math
import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from upath import UPath

from core import storage
from core.formats.training_folder import EVENTS_FILE, METRICS_FILE

ENDINGS = ("stopped", "interrupted", "failed", "finished")


@dataclass(frozen=True)
class Attempts:
    seconds: float
    device_seconds: float
    interruptions: int


@dataclass(frozen=True)
class Journal:
    folder: Path

    def metrics(self, values: dict[str, Any]) -> None:
        self._append(METRICS_FILE, values)

    def event(self, name: str, **details: Any) -> None:
        self._append(EVENTS_FILE, {"event": name, **details})

    def begin_attempt(self, ranks: int, devices: int) -> None:
        """An attempt that was killed outright is taken to have ended with its last line."""
        events = list(self._read(EVENTS_FILE))
        self._rewrite(EVENTS_FILE, events)  # without a line that the kill may have cut
        if events and events[-1]["event"] not in ENDINGS:
            last = max(events[-1]["time"], max((row["time"] for row in self._read(METRICS_FILE)), default=0))
            self.event("interrupted", cause="the run was killed", time=last)
        self.event("started", ranks=ranks, devices=devices)

    def rewind(self, step: int) -> None:
        """Forget the metrics of later steps, which will be taken again."""
        self._rewrite(METRICS_FILE, (row for row in self._read(METRICS_FILE) if row["step"] <= step))

    def attempts(self) -> Attempts:
        """Up to now, for the one that is running."""
        seconds = device_seconds = 0.0
        starts, start = 0, None
        for event in (*self._read(EVENTS_FILE), {"event": "finished", "time": time.time()}):
            if event["event"] == "started":
                starts, start = starts + 1, event
            elif start and event["event"] in ENDINGS:
                seconds += event["time"] - start["time"]
                device_seconds += (event["time"] - start["time"]) * start["devices"]
                start = None
        return Attempts(seconds, device_seconds, max(0, starts - 1))

    def _append(self, name: str, values: dict[str, Any]) -> None:
        with (self.folder / name).open("ab") as stream:
            stream.write(_line(values | {"time": values.get("time", time.time())}))

    def _rewrite(self, name: str, rows: Iterable[dict[str, Any]]) -> None:
        with storage.create(UPath(self.folder / name)) as stream:
            stream.writelines(map(_line, rows))

    def _read(self, name: str) -> Iterator[dict[str, Any]]:
        if not (self.folder / name).exists():
            return
        with (self.folder / name).open("rb") as stream:
            for line in stream:
                try:
                    yield json.loads(line)
                except ValueError:
                    continue


def _line(values: dict[str, Any]) -> bytes:
    """JSON has no NaN."""
    finite = {k: None if isinstance(v, float) and not math.isfinite(v) else v for k, v in values.items()}
    return json.dumps(finite).encode() + b"\n"
