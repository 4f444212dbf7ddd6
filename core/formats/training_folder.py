"""What a reader that has no torch needs of a training folder's format."""

import pydantic

PLAN_FILE, SETTINGS_FILE, RECORD_FILE = "plan.json", "settings.yaml", "training.json"
METRICS_FILE, EVENTS_FILE = "metrics.jsonl", "events.jsonl"


class DataSource(pydantic.BaseModel):
    stage: str  # that trained on it
    path: str
    fingerprint: str  # for a run folder, its manifest's `shards_fingerprint`
    tokens: int
    epochs: float


class TrainingOutline(pydantic.BaseModel):
    """`outline` in plan.json, which is there from the first step."""

    stage: str
    steps: int
    parameters: int
    device: str
    ranks: int
    data: list[DataSource]  # the earlier stages' too
