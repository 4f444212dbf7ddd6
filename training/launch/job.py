"""A run that has passed its preflight: all that a rank needs."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pydantic

from core.formats.manifest import fingerprint
from core.formats.training_folder import RECORD_FILE
from tokenizer.vocabulary import Tokenizer
from training.accounts.record import MODEL_FOLDER, DataUsed, StageRecord, TrainingRecord, read_versioned
from training.config.schedule import Schedule, Stretch
from training.config.settings import TrainSettings
from training.data.sources import Source
from training.launch.hardware import Hardware
from training.model.shape import Shape, ValueShape
from training.rl.prompts import PromptSource

WORK_FOLDER = "work"
CARD_SETTINGS = ("watts", "kg_co2_per_kwh", "intended_use", "excluded_use")
SECONDS_TO_START = 600  # loading and compiling are silent, so a short hang_seconds counts from the first step


@dataclass(frozen=True)
class Job:
    settings: TrainSettings  # with every `auto` and null that depends on the machine resolved
    out: Path
    shape: Shape
    tokenizer: Tokenizer
    base_name: str | None
    base_folder: Path | None  # None starts from random weights
    source: Source | PromptSource
    schedule: Schedule
    data: list[DataUsed]
    identity: dict[str, Any]  # all that decides the result
    hardware: Hardware
    ranks: int
    summary: list[str]

    @property
    def fingerprint(self) -> str:
        return fingerprint(self.identity)

    @property
    def model_folder(self) -> Path:
        return self.out / MODEL_FOLDER

    @property
    def final_shape(self) -> Shape:
        """Of the saved model, which has no value head."""
        shape = self.shape_in(self.schedule.stretches[-1])
        return shape.with_heads(Shape) if isinstance(shape, ValueShape) else shape

    def shape_in(self, stretch: Stretch) -> Shape:
        return self.shape.model_copy(update={"rope_theta": stretch.rope_theta or self.shape.rope_theta})

    @property
    def devices(self) -> int:
        """The GPUs or cores that it keeps busy."""
        return min(self.hardware.count, self.ranks * self.threads)

    @property
    def threads(self) -> int:
        """Of each rank."""
        return self.hardware.threads_of_a_rank(self.ranks)

    def finished_record(self) -> TrainingRecord | None:
        """The preflight has checked that whatever the folder holds is this run's."""
        return read_record(self.out) if read_record(self.model_folder) else None

    def is_no_better_than_guessing(self) -> bool:
        """Of a finished pretraining, on its validation split."""
        record = self.finished_record()
        return bool(record and record.stages[-1].validation.get("loss", 0) >= math.log(self.shape.vocab_size))

    def nothing_to_do(self) -> str | None:
        """What to tell the user if the run has finished before."""
        if not (record := self.finished_record()):
            return None
        stored = record.stages[-1].settings
        changed = [name for name in CARD_SETTINGS if stored[name] != getattr(self.settings, name)]
        ignored = f" Its card keeps the {' and '.join(changed)} that it was trained with." if changed else ""
        return f"{self.out} is up to date.{ignored}"

    def lineage(self) -> list[StageRecord]:
        record = self.base_folder and read_record(self.base_folder)
        return record.stages if record else []


def read_record(folder: Path) -> TrainingRecord | None:
    try:
        return TrainingRecord.model_validate(read_versioned(folder / RECORD_FILE))
    except pydantic.ValidationError:
        return None
