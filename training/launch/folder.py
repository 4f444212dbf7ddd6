"""A training folder belongs to one run, and has one writer at a time."""

import reprlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from upath import UPath

from core import storage
from core.errors import UsageError
from core.formats.manifest import Manifest
from core.formats.status import LEASE
from core.formats.training_folder import (
    EVENTS_FILE,
    METRICS_FILE,
    PLAN_FILE,
    RECORD_FILE,
    SETTINGS_FILE,
    DataSource,
    TrainingOutline,
)
from core.lease import Lease
from training.accounts.kernels import KERNELS_FILE
from training.accounts.record import FORMAT_VERSION, MODEL_FOLDER, read_versioned
from training.config.presets import to_yaml
from training.launch.job import Job
from training.loop.saving.state import CHECKPOINTS_FOLDER, whole_checkpoints
from training.model.hub_config import CONFIG_FILE

OVERWRITTEN = (
    PLAN_FILE,
    SETTINGS_FILE,
    METRICS_FILE,
    EVENTS_FILE,
    RECORD_FILE,
    KERNELS_FILE,
    MODEL_FOLDER,
    CHECKPOINTS_FOLDER,
)


def check_folder(out: Path, identity: dict[str, Any]) -> None:
    """Refuse to mix two runs, or to overwrite what is not ours."""
    storage.check_no_file_in_the_way(UPath(out), f"--out {out}")
    plan, saved = _stored_plan(out), whole_checkpoints(out) or (out / MODEL_FOLDER).exists()
    if plan is None:
        for name in (Manifest.file_name, CONFIG_FILE, *OVERWRITTEN):
            if (out / name).exists():
                raise UsageError(f"{out} has a {name} that no training run wrote. Choose another --out.")
    elif saved and (change := difference(plan["identity"], identity)):
        raise UsageError(
            f"{out} holds another run: {change}. Repeat its command to resume it, choose another --out, "
            "or delete the folder."
        )


@contextmanager
def claimed(job: Job) -> Iterator[None]:
    with Lease(UPath(job.out / LEASE)):
        check_folder(job.out, job.identity)
        if (plan := _stored_plan(job.out)) and difference(plan["identity"], job.identity):
            (job.out / EVENTS_FILE).unlink(missing_ok=True)  # of a run that saved nothing
        plan = {
            "format_version": FORMAT_VERSION,
            "identity": job.identity,
            "outline": _outline(job).model_dump(),
        }
        storage.write_json(UPath(job.out / PLAN_FILE), plan)
        storage.write_bytes(UPath(job.out / SETTINGS_FILE), to_yaml(job.settings))
        yield


def _outline(job: Job) -> TrainingOutline:
    stages = [*((record.stage, record.data) for record in job.lineage()), (job.settings.stage, job.data)]
    return TrainingOutline(
        stage=job.settings.stage,
        steps=job.schedule.steps,
        parameters=job.shape.parameters,
        device=job.hardware.name,
        ranks=job.ranks,
        data=[DataSource(stage=stage, **used.model_dump()) for stage, data in stages for used in data],
    )


def _stored_plan(out: Path) -> dict[str, Any] | None:
    plan = read_versioned(out / PLAN_FILE)
    return plan if isinstance(plan, dict) and {"format_version", "identity"} <= plan.keys() else None


def difference(stored: dict[str, Any], wanted: dict[str, Any], prefix: str = "") -> str | None:
    """Only stored keys count, so that a setting added in a later version does not strand a checkpoint."""
    for key, old in stored.items():
        new = wanted.get(key)
        if isinstance(old, dict) and isinstance(new, dict):
            if change := difference(old, new, f"{prefix}{key}."):
                return change
        elif old != new:
            return f"its {prefix}{key} was {reprlib.repr(old)}, and is now {reprlib.repr(new)}"
    return None
