"""The format of report.json."""

from datetime import datetime
from typing import Any, Literal

import pydantic

from core.formats.manifest import FailedFile, StoredRecord, TokenizerInfo
from core.formats.monitor import Alarm, MonitorSettings


class ReasonYield(pydantic.BaseModel):
    name: str
    meaning: str
    dropped: int
    measure: str | None  # the ledger column that the rule reads
    drops_if: str | None
    threshold: Any
    setting: str | None  # as given to --set


class ModelUsed(pydantic.BaseModel):
    name: str
    sha256: str


class StageYield(pydantic.BaseModel):
    model_config = pydantic.ConfigDict(validate_by_name=True)

    name: str
    entered: int = pydantic.Field(alias="in")
    kept: int
    dropped: int
    reasons: list[ReasonYield]
    skipped: dict[str, int]  # documents passed on without being fully judged, by cause
    models: list[ModelUsed]
    cpu_seconds: float
    uncovered_languages: list[str] = []  # of those asked for or kept, the ones that its model or list lacks


class GroupYield(pydantic.BaseModel):
    name: str
    share_asked: float
    share_reached: float
    tokens_available: int
    tokens_asked: int
    tokens_used: int
    tokens_short: int
    epochs: float
    documents_used: int
    documents_left_out: int  # in documents/, but not in tokens/


class SplitYield(pydantic.BaseModel):
    documents: int  # a repeated document counts each time
    tokens: int
    shards: int


class ItemFound(pydantic.BaseModel):
    item: int  # its place in the benchmark's file, from 1
    start: str
    documents: int
    examples: list[str]  # ids of documents


class BenchmarkFound(pydantic.BaseModel):
    name: str
    items: int
    items_found: int
    items_uncheckable: int
    documents: int
    most_found: list[ItemFound]


class Contamination(pydantic.BaseModel):
    """The summary of contamination.json."""

    action: Literal["drop", "cut"]
    benchmarks: list[BenchmarkFound]
    common_ngrams: int  # ignored, as they are in more than `max_documents` documents
    checked: dict[str, int]  # the rows of the finished dataset that were searched and are clean, by folder


class Timings(pydantic.BaseModel):
    wall_seconds: float  # of the last invocation, without the start of Ray and Prefect
    cpu_seconds: dict[str, float]  # of the tasks behind the result, reused ones too, by phase
    peak_worker_bytes: int


class Report(StoredRecord):
    """What a run read, dropped and wrote."""

    file_name = "report.json"

    recipe: str
    settings: dict[str, dict[str, Any]]
    inputs: list[str]
    files: int
    failed_files: list[FailedFile]
    records: int
    documents: int
    stages: list[StageYield]
    languages: dict[str, int]
    domains: dict[str, int]
    mix: list[GroupYield]
    tokenizer: TokenizerInfo | None
    train: SplitYield | None
    validation: SplitYield | None
    timings: Timings
    snapshot: str | None = None  # if the inputs are one snapshot
    files_listed: int | None = None  # in the inputs, before --limit
    segments_consulted: int | None = None  # of dedup indexes
    finished: datetime | None = None
    annealing: SplitYield | None = None
    annealing_tokens: dict[str, int] = pydantic.Field(default_factory=dict)  # by group
    notes: list[str] = pydantic.Field(default_factory=list)  # what the stages consulted beside the inputs
    contamination: Contamination | None = None  # if the run had benchmarks
    monitor: MonitorSettings = pydantic.Field(default_factory=MonitorSettings)
    alarms: list[Alarm] = pydantic.Field(default_factory=list)
