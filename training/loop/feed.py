"""Where a run's batches come from, and the feed of stored data. PPO's and GRPO's is `Rollouts`."""

from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any, Protocol

from training.config.schedule import Schedule
from training.data.batch import Batch
from training.data.sources import Share, Source
from training.loop.saving.state import RunState
from training.loop.trainer import Trainer


class Feed(Protocol):
    """Every rank makes the same calls."""

    def batches(self, step: int) -> list[Batch]: ...

    def account(self, state: RunState) -> dict[str, Any]:
        """Add the last batches to the state, and give their own metrics."""

    def validate(self, state: RunState, length: int) -> dict[str, float]: ...

    def files(self) -> dict[str, bytes]:
        """What a checkpoint must hold of it, by file name."""

    def restore(self, state: RunState, folder: Path) -> None:
        """Once the trainer has the weights of this checkpoint, or of step 0."""


class StoredFeed:
    """It has no state, and reads the next step's batches while this one is computed."""

    def __init__(self, source: Source, schedule: Schedule, trainer: Trainer, share: Share) -> None:
        self._source, self._schedule, self._trainer, self._share = source, schedule, trainer, share
        self._thread = ThreadPoolExecutor(1)  # which does all reading, as a source's caches have no lock
        self._ahead: dict[int, Future[list[Batch]]] = {}

    def batches(self, step: int) -> list[Batch]:
        batches = (self._ahead.get(step) or self._start(step)).result()
        self._ahead = {step + 1: self._start(step + 1)} if step < self._schedule.steps else {}
        return batches

    def account(self, state: RunState) -> dict[str, Any]:
        return {}

    def validate(self, state: RunState, length: int) -> dict[str, float]:
        most = self._trainer.settings.validation_tokens
        return self._trainer.measure(self._source.validation(length, most, self._share))

    def files(self) -> dict[str, bytes]:
        return {}

    def restore(self, state: RunState, folder: Path) -> None:
        pass

    def _start(self, step: int) -> Future[list[Batch]]:
        return self._thread.submit(self._source.training, self._schedule.step(step), self._share)
