"""Training is stopped in every kind of file that it writes, and must end with an unbroken run's weights."""

import re

import pytest
import torch
from torch.distributed.checkpoint import FileSystemWriter

from core.errors import RunError
from tests.faults.mishaps import leave_room, room_restored
from tests.training import runs
from training.accounts.journal import Journal
from training.launch.folder import claimed
from training.launch.rank import train_rank
from training.loop.saving import checkpoints, export

SETTINGS = {"steps": 4, "checkpoint_every": 2}
PLACES = [
    (Journal, "metrics"),
    (FileSystemWriter, "write_data"),
    (checkpoints.RunState, "model_dump_json"),
    (export, "save_model"),
    (export, "write_card"),
    (export.shutil, "move"),
]


def test_a_disk_that_fills_at_each_place_in_turn(tmp_path, monkeypatch):
    data, out = runs.write_counting_run(tmp_path / "data"), tmp_path / "out"
    runs.train_here(runs.job_for(data, tmp_path / "unbroken", **SETTINGS))
    for owner, name in PLACES:

        def without_room(*arguments, real=getattr(owner, name), **options):  # noqa: B008
            leave_room(1)
            return real(*arguments, **options)

        job = runs.job_for(data, out, **SETTINGS)
        with runs.alone() as world, claimed(job), monkeypatch.context() as patch, room_restored():
            patch.setattr(owner, name, without_room)
            with pytest.raises(RunError, match=f"cannot write in {re.escape(str(out))}.*File too large"):
                train_rank(job, world, lambda *_: None)
        assert not job.finished_record(), name
    runs.train_here(runs.job_for(data, out, **SETTINGS))
    torch.testing.assert_close(runs.weights(out), runs.weights(tmp_path / "unbroken"), atol=0, rtol=0)
    assert runs.metrics(out, "loss") == runs.metrics(tmp_path / "unbroken", "loss")
