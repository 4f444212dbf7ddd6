"""Mistakes are named before a rank starts."""

import json
import re
import shutil

import pytest

from core.errors import UsageError
from tests.runs import token_rows, write_jsonl
from tests.training import runs
from tests.training.shards import write_run
from tokenizer.vocabulary import Tokenizer
from training.config.presets import load_settings
from training.launch.hardware import Hardware
from training.launch.preflight import Request, preflight

H100S = Hardware("cuda", "NVIDIA H100 80GB HBM3", 8, 85 * 10**9)


@pytest.fixture
def data(tmp_path):
    return write_run(tmp_path / "data", [[1] * 79] * 10, [[2] * 9], shard_documents=5)  # 800 tokens


def refused(message):
    return pytest.raises(UsageError, match=re.escape(message))


def test_over_four_epochs_need_yes(data, tmp_path):
    assert "3,200 tokens are 4.000 epochs" in runs.job_for(data, tmp_path / "out", steps=20).summary[1]
    with refused("3,360 tokens are 4.200 epochs"):
        runs.job_for(data, tmp_path / "out", steps=21)
    assert runs.job_for(data, tmp_path / "out", steps=21, yes=True).schedule.steps == 21
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(("budget", "steps"), [(None, 5), (1600, 10), (10**9, 20)])
def test_without_a_length_it_trains_one_pass_or_the_budget_up_to_four_epochs(data, tmp_path, budget, steps):
    job = runs.job_for(data, tmp_path / "out", steps=None, budget_tokens=budget)
    assert job.schedule.steps == steps and ("cut to 4 epochs" in job.summary[1]) == (steps == 20)


@pytest.mark.parametrize("shard", ["tokens/shard-00001.arrow", "validation/shard-00000.arrow"])
def test_a_cut_or_missing_shard(data, tmp_path, shard):
    (data / shard).write_bytes((data / shard).read_bytes()[:-9])
    with refused(shard):
        runs.job_for(data, tmp_path / "out")
    (data / shard).unlink()
    with refused(shard):
        runs.job_for(data, tmp_path / "out")


def test_shards_of_another_tokenizer(data, tmp_path):
    other = write_run(tmp_path / "other", [[1] * 999], tokenizer=Tokenizer.train(["ab ab ab"], 300))
    with refused("another tokenizer than the model's"):
        runs.job_for(other, tmp_path / "out", base=runs.write_model(tmp_path / "base"))
    with refused(f"{other} come from another tokenizer"):
        runs.job_for(data, tmp_path / "out", anneal={"tokens": 160, "data": str(other)})


@pytest.mark.parametrize(
    ("preset", "ranks", "changes", "message"),
    [
        ("8b", 1, {}, "for its weights, gradients and optimizer alone, but each NVIDIA H100"),
        ("70b", 8, {}, "Choose a smaller --preset"),
        ("8b", 8, {"shard_ranks": 1}, "shard_ranks"),
        ("8b", 8, {"micro_batch_tokens": 65536}, "Lower micro_batch_tokens"),
        ("124m", 9, {}, "--ranks 9 needs as many GPUs"),
        ("124m", 0, {}, "--ranks"),
        ("124m", 8, {"shard_ranks": 3}, "must divide"),
    ],
)
def test_a_model_too_large_for_the_device(data, tmp_path, preset, ranks, changes, message):
    settings = load_settings("pretrain", preset, changes)
    with refused(message):
        preflight(
            Request("pretrain", settings, str(data), str(tmp_path / "out"), ranks=ranks, yes=True), H100S
        )


def test_8b_fits_eight_h100s_with_a_row_in_a_pass(data, tmp_path):
    """As torchtitan runs it."""
    request = Request(
        "pretrain", load_settings("pretrain", "8b", {}), str(data), str(tmp_path / "out"), yes=True
    )
    job = preflight(request, H100S)
    assert (job.ranks, job.settings.micro_batch_tokens, job.settings.precision) == (8, 8192, "bf16")


def test_a_folder_holds_one_run(data, tmp_path):
    out = tmp_path / "out"
    runs.train_here(runs.job_for(data, out, steps=2))
    moved = shutil.copytree(data, tmp_path / "moved")
    assert runs.job_for(moved, out, steps=2, ranks=2, checkpoint_every=1).finished_record()
    with refused("its model.layers was 2, and is now 1"):
        runs.job_for(data, out, steps=2, **{"model.layers": 1})
    with refused("its data was"):
        runs.job_for(write_run(tmp_path / "other", [[3] * 999]), out, steps=2)
    for newer in (
        out / "checkpoints/step-00000002/checkpoint.json",
        out / "plan.json",
        out / "model/training.json",
    ):
        saved = newer.read_text()
        newer.write_text(json.dumps(json.loads(saved) | {"format_version": 2}))
        with refused("newer crawlmill"):
            runs.job_for(data, out, steps=2).finished_record()
        newer.write_text(saved)


def test_other_peoples_files_are_not_overwritten(data, tmp_path):
    runs.write_model(tmp_path / "mine" / "model")
    for out, message in (
        (tmp_path / "mine", "has a model"),
        (data, "manifest.json"),
        (data / "report.json", "a file"),
    ):
        with refused(message):
            runs.job_for(data, out)
    with refused("--out takes a path on this machine"):
        runs.job_for(data, "s3://bucket/out")


def test_a_shape_cannot_be_given_to_a_model_that_has_one(data, tmp_path):
    with refused("model.layers"):
        runs.job_for(data, tmp_path / "out", base=runs.write_model(tmp_path / "base"), **{"model.layers": 3})


def test_an_edited_starting_model_is_another_run(data, tmp_path):
    base, out = tmp_path / "base", tmp_path / "out"
    runs.train_here(first := runs.job_for(data, base, steps=1))
    runs.train_here(second := runs.job_for(data, out, base=base, steps=1, model=None))
    assert second.identity["starting model"] == first.fingerprint

    config = base / "model/config.json"
    config.write_text(json.dumps(json.loads(config.read_text()) | {"rope_theta": 1e6}))

    with refused("its starting model was"):
        runs.job_for(data, out, base=base, steps=1, model=None)


def test_a_result_is_not_hidden_inside_its_starting_model(data, tmp_path):
    base = runs.write_model(tmp_path / "base")
    with refused("has a config.json"):
        runs.job_for(data, base, base=base)


def test_a_finished_run_says_which_settings_came_too_late(data, tmp_path):
    runs.train_here(job := runs.job_for(data, tmp_path / "out", steps=1))
    assert job.nothing_to_do().endswith("is up to date.")
    assert "keeps the watts that" in runs.job_for(data, job.out, steps=1, watts=15).nothing_to_do()


def test_a_phase_may_start_at_once_and_one_out_of_reach_is_named(data, tmp_path):
    phases = [{"after_tokens": 0, "rope_theta": 1e6}, {"after_tokens": 160}, {"after_tokens": 161}]
    job = runs.job_for(data, tmp_path / "out", steps=2, phases=phases)
    assert job.shape_in(job.schedule.step(1).stretch).rope_theta == 1e6
    assert "The run ends before its phase after 161 tokens." in job.summary
    with refused("Lower batch_tokens"):
        runs.job_for(data, tmp_path / "out", steps=None, batch_tokens=6400)


def test_chats_raise_the_context_only_as_far_as_they_reach(tmp_path):
    base = runs.write_model(tmp_path / "base")

    def context(letters):
        pairs = write_jsonl(tmp_path / "p.jsonl", [{"prompt": "a" * letters, "chosen": "b", "rejected": "c"}])
        return runs.job_for(pairs, tmp_path / "out", "dpo", base=base, validation_share=0).shape.context

    assert context(1) == runs.SHAPE.context
    assert context(600) - context(500) == 100 and context(600) < 700  # a letter is a token


@pytest.mark.parametrize(("limit", "threads"), [("", 4), ("2", 2), ("64", 4)])
def test_ranks_share_the_cores_up_to_the_users_limit(data, tmp_path, monkeypatch, limit, threads):
    monkeypatch.setenv("OMP_NUM_THREADS", limit)
    job = runs.job_for(data, tmp_path / "out", ranks=2, hardware=Hardware("cpu", "CPU", 8, 10**10))
    assert (job.threads, job.devices) == (threads, 2 * threads)


def test_annealing_reads_a_runs_annealing_split(sample_run, tmp_path):
    anneal = {"tokens": 160, "data": str(sample_run / "annealing")}
    _, used = runs.job_for(sample_run, tmp_path / "out", anneal=anneal).data
    in_split = sum(len(row["input_ids"]) for row in token_rows(sample_run, "annealing"))
    assert (used.path, used.epochs) == (anneal["data"], pytest.approx(160 / in_split))
