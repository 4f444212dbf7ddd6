"""The mean of the weights of several runs that started from one model."""

import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path

import torch
from torch import Tensor
from upath import UPath

from core import storage
from core.errors import UsageError
from core.formats.manifest import fingerprint
from core.formats.training_folder import RECORD_FILE
from tokenizer.vocabulary import Tokenizer
from training.accounts.card import write_card
from training.accounts.record import StageRecord, TrainingRecord, Usage
from training.launch.job import read_record
from training.loop.sharding import DTYPES
from training.model.hub_config import model_fingerprint, read_shape
from training.model.hub_files import save_model, stored_rows
from training.model.hub_weights import parameter_sizes


def average(models: Sequence[Path], out: Path) -> None:
    """One tensor at a time. `out` appears whole, and is left alone if it is this average already."""
    records = [record for model in models if (record := read_record(model))]
    runs = [record.stages[-1] for record in records]
    own = fingerprint([run.fingerprint for run in runs])
    if found := read_record(out):
        if found.stages[-1].fingerprint != own:
            raise UsageError(
                f"{out} is the mean of other runs. Repeat their --average, or choose another --out."
            )
        return
    shape, readers = read_shape(models[0]), list(map(stored_rows, models))
    staged = out.with_name(f".{out.name}")

    def means() -> Iterator[tuple[str, Tensor]]:
        for name, (count, *_) in parameter_sizes(shape).items():
            yield name, torch.stack([rows(name, 0, count).float() for rows in readers]).mean(0)

    for folder in (staged, out):
        storage.remove(UPath(folder))
    save_model(staged, shape, means(), Tokenizer.load(models[0]), DTYPES[runs[0].settings["precision"]])
    stages = [*records[0].stages[:-1], *runs, _stage(runs[-1], own, staged)]
    record = TrainingRecord(crawlmill_version=records[0].crawlmill_version, stages=stages)
    (staged / RECORD_FILE).write_text(record.model_dump_json(indent=2))
    write_card(staged)
    shutil.move(staged, out)


def _stage(run: StageRecord, own: str, saved: Path) -> StageRecord:
    unused = Usage(
        device="CPU", ranks=1, flops=0, device_hours=0, elapsed_seconds=0, useful_seconds=0, interruptions=0
    )
    nothing = {"steps": 0, "skipped_steps": 0, "tokens": 0, "data": [], "validation": {}, "usage": unused}
    names = {"stage": "average", "fingerprint": own, "model_fingerprint": model_fingerprint(saved)}
    return run.model_copy(update=names | nothing)
