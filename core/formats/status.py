"""The format of work/status.json, which a run rewrites as it goes."""

from typing import Literal

import pydantic

from core.formats.manifest import FailedFile, StoredRecord

WORK = "work"
LEASE = f"{WORK}/lease.json"
OUTER_LEASE = "lease.json"  # of a folder that is no run itself, and would be taken for one if it had `work`


class PhaseStatus(pydantic.BaseModel):
    title: str
    tasks: int
    finished: int
    done: float  # finished tasks, and the fractions that running ones report
    records: int
    cpu_seconds: float  # of reused tasks too
    records_per_second: float
    seconds_left: float | None


class StageSoFar(pydantic.BaseModel):
    entered: int = 0
    dropped: dict[str, int] = {}  # by reason


class RunStatus(StoredRecord):
    """A run that was killed still says `running`: only its lease tells."""

    file_name = f"{WORK}/status.json"

    state: Literal["starting", "running", "finished", "failed", "stopped"]
    error: str | None = None
    recipe: str
    snapshot: str | None
    files: int
    files_listed: int
    started: float  # Unix seconds
    updated: float
    phases: list[PhaseStatus] = pydantic.Field(default_factory=list)
    stages: dict[str, StageSoFar]  # in running order, from finished tasks
    files_failed: int = 0
    failed_files: list[FailedFile] = pydantic.Field(default_factory=list)  # the first of them
