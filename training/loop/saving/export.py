"""The end of a run: the model in Hugging Face's format, its card, and the record that marks it whole."""

import math
import shutil
from collections import deque
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path

import torch
from upath import UPath

from core import storage
from core.errors import RunError
from core.formats.training_folder import RECORD_FILE
from training.accounts.card import write_card
from training.accounts.kernels import winners_in
from training.accounts.record import StageRecord, TrainingRecord, Usage
from training.data.sources import TokenSource
from training.launch.job import WORK_FOLDER
from training.loop.guard import DIVERGED
from training.loop.passes import losses_by_group
from training.loop.run import Run
from training.loop.sharding import DTYPES
from training.model.hub_config import model_fingerprint
from training.model.hub_files import save_model
from training.model.hub_weights import SCORE


def export(run: Run) -> None:
    job, trainer = run.job, run.trainer
    with torch.no_grad():
        for name, mean in run.average.items():
            trainer.parameters[name].copy_(mean)
    validation = run.validate()
    if not run.state.updates or not all(map(math.isfinite, validation.values())):
        raise RunError(f"{DIVERGED}, and made no usable model. Lower `lr`, or see {job.out}/events.jsonl.")
    by_group = {}
    if isinstance(job.source, TokenSource):
        by_group = losses_by_group(trainer, job.source, job.schedule.stretches[-1].sequence_length, run.share)
    if not run.world.leads:
        deque(trainer.whole_weights(), maxlen=0)  # each needs every rank's part
        return
    staged = job.out / WORK_FOLDER / "model"
    for folder in (staged, job.model_folder):
        storage.remove(UPath(folder))
    kept = (
        (name, tensor) for name, tensor in trainer.whole_weights() if name != SCORE or job.final_shape.scores
    )
    save_model(staged, job.final_shape, kept, job.tokenizer, DTYPES[job.settings.precision])
    stages = [*job.lineage(), _stage_record(run, staged, validation, by_group)]
    record = TrainingRecord(crawlmill_version=version("crawlmill"), stages=stages).model_dump_json(indent=2)
    (staged / RECORD_FILE).write_text(record)
    write_card(staged)
    shutil.move(staged, job.model_folder)
    storage.write_bytes(UPath(job.out / RECORD_FILE), record.encode())
    run.journal.event("finished", step=run.state.step)


def _stage_record(
    run: Run, saved: Path, validation: dict[str, float], by_group: dict[str, float]
) -> StageRecord:
    job, state, attempts = run.job, run.state, run.journal.attempts()
    data = list(job.data)
    if state.answers:  # whose lengths the preflight could not know
        data[0] = data[0].model_copy(
            update={"tokens": max(0, state.tokens - sum(d.tokens for d in data[1:]))}
        )
    return StageRecord(
        stage=job.settings.stage,
        fingerprint=job.fingerprint,
        model_fingerprint=model_fingerprint(saved),
        finished=datetime.now(UTC).date().isoformat(),
        base_model=job.base_name,
        settings=job.settings.model_dump(mode="json"),
        parameters=job.final_shape.parameters,
        active_parameters=job.final_shape.active_parameters if job.shape.experts else None,
        context=job.shape.context,
        steps=state.step,
        skipped_steps=state.step - state.updates,
        tokens=state.tokens,
        data=data,
        usage=Usage(
            device=job.hardware.name,
            ranks=job.ranks,
            flops=state.flops,
            device_hours=attempts.device_seconds / 3600,
            elapsed_seconds=attempts.seconds,
            useful_seconds=state.useful_seconds,
            interruptions=attempts.interruptions,
        ),
        validation=validation,
        validation_by_group=by_group,
        answers=state.answers,
        kernels=winners_in(job.out),
    )
