"""Whole runs on one rank: what they learn, their phases, and what they leave."""

import json
import math
import shutil
import threading

import pytest
import torch
import torch.distributed.checkpoint as dcp
from torch.nn.functional import cross_entropy

from core.errors import RunError
from tests.training import runs
from tests.training.shards import byte_tokenizer, write_run
from training.loop.trainer import Trainer
from training.model.hub_files import load_model


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return runs.write_counting_run(tmp_path_factory.mktemp("data"))


def test_it_learns_and_accounts_for_the_run(data, tmp_path):
    job = runs.job_for(data, tmp_path, steps=60, lr=1e-2, checkpoint_every=20, tune=True)
    runs.train_here(job)
    rows, [stage] = runs.metrics(tmp_path), job.finished_record().stages
    # SmallInit gives logits a variance of 2/5, which adds half of that to the loss of a uniform guess.
    assert rows[0]["loss"] == pytest.approx(math.log(320) + 0.2, abs=0.15)
    assert stage.validation["loss"] == rows[-1]["validation_loss"] < 0.5  # the unigram entropy is over ln 64
    assert [row["tokens"] for row in rows] == [160 * step for step in range(1, 61)]
    assert all(
        row["tokens_per_second"] > 0 and row["memory_bytes"] > 0 and row["mfu"] is None for row in rows
    )
    assert stage.usage.flops == 60 * 160 * (6 * job.shape.parameters + 12 * 2 * 64 * 32)
    assert 0 < stage.usage.useful_seconds < stage.usage.elapsed_seconds and stage.usage.interruptions == 0
    assert sorted(path.name for path in (tmp_path / "checkpoints").iterdir()) == [
        "step-00000040",
        "step-00000060",
    ]
    assert "language de" in (tmp_path / "model" / "README.md").read_text()


@pytest.mark.parametrize("rows", [5, 1])
def test_validation_counts_each_token_once_on_one_rank_or_two(tmp_path, rows):
    """Fault 5. The last row is not full, and no document is cut."""
    held_out = [[n] * length for n, length in enumerate([11, 19] * (rows - 1) + [6, 9])]
    data = write_run(tmp_path / "data", [[1, 2, 3] * 99], held_out)
    job = runs.job_for(data, tmp_path / "out", ranks=2, steps=1, micro_batch_tokens=32)
    runs.supervised(job)
    model, _ = load_model(str(job.out), device=torch.device("cpu"))
    documents = [torch.tensor([*ids, byte_tokenizer().end_of_text_id]) for ids in held_out]
    losses = [
        cross_entropy(model(ids[None, :-1])[0], ids[1:], reduction="none").detach() for ids in documents
    ]
    [stage] = job.finished_record().stages
    assert stage.validation["loss"] == pytest.approx(torch.cat(losses).mean().item(), abs=1e-5)
    for group, members in (("language de", losses[1::2]), ("domain general", losses[::3])):
        assert stage.validation_by_group[group] == pytest.approx(torch.cat(members).mean().item(), abs=1e-5)


def test_the_first_step_moves_every_weight(data, tmp_path):
    """Fault 4."""
    runs.train_here(runs.job_for(data, tmp_path, steps=1, warmup_steps=10, mask="causal"))
    for name, first in runs.plain_model().state_dict().items():
        assert not torch.equal(runs.weights(tmp_path)[f"model.{name}"], first)


def test_phases_change_batch_context_and_data_and_the_result_is_the_average(data, tmp_path, monkeypatch):
    better = write_run(tmp_path / "better", [[200] * 99] * 9)
    phases = [
        {"after_tokens": 300, "batch_tokens": 256},
        {"after_tokens": 500, "sequence_length": 512, "rope_theta": 1e6},
    ]
    anneal = {"tokens": 2048, "data": str(better), "checkpoints": 2}
    backward, seen = Trainer.backward, []

    def watched(trainer, batches, *scale):
        tokens = torch.cat([batch.tokens for batch in batches])
        seen.append((*tokens.shape, trainer.model.shape.rope_theta, 200 in tokens))
        return backward(trainer, batches, *scale)

    monkeypatch.setattr(Trainer, "backward", watched)
    job = runs.job_for(
        data, tmp_path / "out", phases=phases, anneal=anneal, checkpoint_every=1, keep_checkpoints=9
    )
    runs.train_here(job)
    assert seen == [
        *[(5, 32, 5e5, False)] * 2,
        (8, 32, 5e5, False),
        (1, 512, 1e6, False),
        *[(1, 512, 1e6, True)] * 4,
    ]
    assert [used.tokens for used in job.data] == [1088, 2048]
    config = json.loads((job.model_folder / "config.json").read_text())
    assert (config["max_position_embeddings"], config["rope_theta"]) == (512, 1e6)

    sixth, eighth = ({"weights": runs.plain_model().state_dict()} for _ in range(2))
    for step, into in ((6, sixth), (8, eighth)):
        dcp.load(into, checkpoint_id=job.out / f"checkpoints/step-{step:08d}", no_dist=True)
    mean = {
        f"model.{name}": (value + eighth["weights"][name]) / 2 for name, value in sixth["weights"].items()
    }
    torch.testing.assert_close(runs.weights(job.out), mean, atol=1e-7, rtol=0)

    shutil.rmtree(job.model_folder)
    shutil.rmtree(job.out / "checkpoints/step-00000008")
    runs.train_here(job)  # from between the two that are averaged
    torch.testing.assert_close(runs.weights(job.out), mean, atol=1e-7, rtol=0)


@pytest.mark.parametrize("damage", ["unfinished", "cut", "garbled record"])
def test_a_half_written_checkpoint_is_passed_over_and_written_again(data, tmp_path, damage):
    """Fault 8."""
    job = runs.job_for(data, tmp_path, steps=4, checkpoint_every=2)
    runs.train_here(job)
    whole, newest = runs.weights(tmp_path), tmp_path / "checkpoints" / "step-00000004"
    shutil.rmtree(job.model_folder)
    victim = newest / "checkpoint.json" if damage == "garbled record" else next(newest.glob("*.distcp"))
    victim.write_bytes(victim.read_bytes()[:100])
    if damage == "unfinished":
        (newest / "checkpoint.json").unlink()
    with (tmp_path / "metrics.jsonl").open("a") as stream:
        stream.write('{"step": 5, "lo')

    said = runs.train_here(job)
    assert said[0] == "Resuming from step 2. The checkpoint of step 4 is not whole, and is removed."
    assert runs.metrics(tmp_path, "step") == [1, 2, 3, 4] and (newest / "checkpoint.json").exists()
    torch.testing.assert_close(runs.weights(tmp_path), whole, atol=0, rtol=0)


def test_a_checkpoint_holds_its_own_step_though_training_goes_on(data, tmp_path, monkeypatch):
    """The first one is not written until the run's last update."""
    write, update, updates = dcp.FileSystemWriter.write_data, Trainer.update, threading.Semaphore(0)
    job = runs.job_for(data, tmp_path, steps=4, checkpoint_every=2)
    with monkeypatch.context() as patch:
        waits = [4]
        patch.setattr(Trainer, "update", lambda *arguments: (update(*arguments), updates.release()))

        def late(*arguments):
            assert all(updates.acquire(timeout=60) for _ in range(waits.pop() if waits else 0))
            return write(*arguments)

        patch.setattr(dcp.FileSystemWriter, "write_data", late)
        runs.train_here(job)
    whole = runs.weights(tmp_path)
    shutil.rmtree(job.model_folder)
    shutil.rmtree(tmp_path / "checkpoints" / "step-00000004")
    runs.train_here(job)
    torch.testing.assert_close(runs.weights(tmp_path), whole, atol=0, rtol=0)


def test_a_full_disk_is_named_and_leaves_no_whole_checkpoint(data, tmp_path, monkeypatch):
    def full(*_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(dcp.FileSystemWriter, "write_data", full)
    with pytest.raises(RunError, match=r"step-00000002 could not be written.*No space left"):
        runs.train_here(runs.job_for(data, tmp_path, steps=4, checkpoint_every=2))
    assert not list(tmp_path.glob("checkpoints/*/checkpoint.json"))
