"""The format of training.json: written last, so a training folder that has one is whole."""

from pathlib import Path
from typing import Any, Literal

import pydantic
from upath import UPath

from core.formats import versions

FORMAT_VERSION = 1  # of the training folder: this record, checkpoints, metrics and events
MODEL_FOLDER = "model"

Stage = Literal["pretrain", "sft", "reward", "dpo", "ppo", "grpo", "average"]
STAGE_NAMES: dict[str, str] = {
    "pretrain": "Pretraining",
    "sft": "SFT",
    "reward": "Reward modelling",
    "dpo": "DPO",
    "ppo": "PPO",
    "grpo": "GRPO",
    "average": "Averaging",
}


class DataUsed(pydantic.BaseModel):
    """A run folder or a chat file that a stage trained on."""

    path: str
    fingerprint: str
    tokens: int  # trained on, repeats included
    epochs: float
    recipe: str | None = None  # this and the next three describe a run folder
    inputs: list[str] = []
    languages: dict[str, int] = {}  # documents
    newest_capture: str | None = None  # an ISO date: the knowledge cut-off
    rows: int | None = None  # this and the next three describe a chat file: rows = kept + dropped
    kept: int | None = None
    cut: int | None = None  # kept, but shortened
    dropped: dict[str, int] = {}  # by reason


class Usage(pydantic.BaseModel):
    """Over all attempts. Time between one command's end and the next one's start is not counted."""

    device: str  # as the driver names it, or "CPU"
    ranks: int  # of the last attempt
    flops: float
    device_hours: float  # of GPUs or, on a CPU, of cores
    elapsed_seconds: float
    useful_seconds: float  # in steps whose update is in the result
    interruptions: int


class StageRecord(pydantic.BaseModel):
    stage: Stage
    fingerprint: str  # of the data, the starting model and the settings that change the result
    model_fingerprint: str  # of the saved weights and shape, which shows a later edit
    finished: str  # an ISO date
    base_model: str | None  # as the user named it
    settings: dict[str, Any]
    parameters: int
    active_parameters: int | None = None  # of a mixture of experts
    context: int
    steps: int
    skipped_steps: int
    tokens: int
    data: list[DataUsed]
    usage: Usage
    validation: dict[str, float]  # of the saved model: `loss`, and for DPO `accuracy` and `margin`
    validation_by_group: dict[str, float]  # loss, by keys such as "language en" and "domain math"
    answers: dict[str, int] = {}  # in PPO and GRPO: `sampled`, and how many of those met each named fate
    kernels: dict[str, str] = {}  # the variant that the tuner chose for each op


class TrainingRecord(pydantic.BaseModel):
    """A copy is in the model's folder, so that a later stage can carry the lineage on."""

    format_version: int = FORMAT_VERSION
    crawlmill_version: str
    stages: list[StageRecord]  # oldest first; the last is this run


def read_versioned(path: Path) -> Any:
    """A JSON file of a training folder, or None if it is absent or damaged."""
    return versions.read_record(UPath(path), FORMAT_VERSION)
