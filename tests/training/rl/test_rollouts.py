"""Sampling beside training: its ratios, its lag, its checkpoints and its bad days."""

import json
import math
import shutil
import threading

import pytest
import torch

from core.errors import RunError, UsageError
from tests.runs import write_jsonl
from tests.training import runs
from tests.training.models import in_transformers
from tests.training.rl import echo
from training.data.sources import Share
from training.launch.job import read_record
from training.launch.progress import outcome
from training.loop.trainer import Trainer
from training.rl.playing import Player

METHODS = {"ppo": {"minibatches": 3}, "grpo": {"max_lag": 2, "answers": 3}}


def trained(job):
    runs.train_here(job)
    return read_record(job.out).stages[-1]


def judged(folder, judge, stage="grpo", **changes):
    data = echo.write_prompts(folder / "prompts.jsonl", checked=False)
    return echo.job(
        folder, stage, data=data, judge=judge, **{"rewards.rubric": "Be right.", "steps": 3} | changes
    )


@pytest.mark.parametrize(("stage", "lags"), [("ppo", [0, 1, 2, 0, 1, 2]), ("grpo", [0, 1, 2, 2, 2, 2])])
def test_the_ratio_is_1_only_while_the_sampler_is_fresh(tmp_path, stage, lags):
    """Fault 18. At the second temperature, the head's padding rows would take a tenth of the chance."""
    for temperature in (0.5, 20):
        job = echo.job(
            tmp_path, stage, str(temperature), temperature=temperature, tune=True, **METHODS[stage]
        )
        trained(job)
        gaps = runs.metrics(job.out, "ratio_gap")

        assert job.tokenizer.vocab_size < job.shape.vocab_size and runs.metrics(job.out, "lag") == lags
        assert all(gap < 1e-5 for gap, lag in zip(gaps, lags, strict=True) if not lag)
        assert runs.metrics(job.out, "kl")[0] == pytest.approx(0, abs=1e-6)
    assert min(runs.metrics(tmp_path / "0.5", name)[-1] for name in ("kl", "ratio_gap")) > 1e-4


def test_sampling_runs_while_the_trainer_works(tmp_path, monkeypatch):
    """Neither can go on until the other has begun, so taking turns would time out."""
    meeting, play, backward, calls = threading.Barrier(2, timeout=60), Player.play, Trainer.backward, []

    def playing(self, prompts, seeds, answers):
        if seeds[0][1:] == [0, 10]:  # the third step's first prompt
            meeting.wait()
        return play(self, prompts, seeds, answers)

    def training(self, *arguments):
        calls.append(None)
        if len(calls) == 2:
            meeting.wait()
        return backward(self, *arguments)

    monkeypatch.setattr(Player, "play", playing)
    monkeypatch.setattr(Trainer, "backward", training)

    assert trained(echo.job(tmp_path, "grpo", steps=3)).steps == 3 and not meeting.broken


@pytest.mark.parametrize("stage", METHODS)
def test_resuming_on_any_ranks_with_answers_in_flight_gives_the_same_run(tmp_path, stage):
    changes = METHODS[stage] | {"checkpoint_every": 2, "keep_checkpoints": 9, "validate_every": 3}
    whole = trained(echo.job(tmp_path, stage, "whole", **changes))
    pending = json.loads((tmp_path / "whole/checkpoints/step-00000002/rollouts.json").read_text())
    assert [each["step"] for each in pending] == {"ppo": [3], "grpo": [3, 4]}[stage]

    for out, ranks, run in (("one", 1, runs.train_here), ("two", 2, runs.supervised)):
        later = shutil.ignore_patterns("step-*[46]", "training.json", "model")
        shutil.copytree(tmp_path / "whole", tmp_path / out, ignore=later)
        run(job := echo.job(tmp_path, stage, out, ranks, sampling_rows=128 if ranks == 1 else 2, **changes))

        assert runs.events(job.out, "resumed")[0]["step"] == 2
        assert runs.metrics(job.out, "reward") == runs.metrics(tmp_path / "whole", "reward")
        resumed = read_record(job.out).stages[-1]
        assert (resumed.answers, resumed.validation) == (whole.answers, whole.validation)
        tolerance = {"atol": 0 if ranks == 1 else 1e-4, "rtol": 0}
        torch.testing.assert_close(runs.weights(job.out), runs.weights(tmp_path / "whole"), **tolerance)


def test_a_rank_with_no_prompt_joins_in_and_its_checkpoint_serves_one_rank(tmp_path):
    text = str(runs.write_counting_run(tmp_path / "text"))
    changes = {
        "batch_size": 1,
        "steps": 4,
        "checkpoint_every": 2,
        "pretrain_data": text,
        "pretrain_tokens": 8,
    }
    runs.supervised(two := echo.job(tmp_path, "ppo", "two", 2, **changes))
    shutil.copytree(
        two.out, tmp_path / "one", ignore=shutil.ignore_patterns("step-*4", "training.json", "model")
    )
    trained(one := echo.job(tmp_path, "ppo", "one", **changes))

    assert runs.metrics(one.out, "loss") == pytest.approx(runs.metrics(two.out, "loss"), abs=1e-4)


def test_mixed_in_text_lowers_the_alignment_tax(tmp_path):
    text = runs.write_counting_run(tmp_path / "text")
    shared = {"pretrain_data": str(text), "pretrain_tokens": 256, "steps": 8, "batch_size": 16}
    plain, mixed = (trained(echo.job(tmp_path, "ppo", str(w), pretrain_weight=w, **shared)) for w in (0, 1))

    def loss_on_text(folder):
        model, source = in_transformers(folder), echo.job(tmp_path, "ppo", "unused", **shared).source.text
        (batch,) = source.source.validation(source.length, 10**6, Share(0, 1, 10**6))
        pieces = batch.tokens.flatten().split(batch.documents.lengths)
        logits = torch.cat([model(piece[None]).logits[0] for piece in pieces])
        return torch.nn.functional.cross_entropy(
            logits[:, : runs.byte_tokenizer().vocab_size], batch.targets.flatten()
        )

    tax = loss_on_text(tmp_path / "0/model") - loss_on_text(echo.chat_model())
    assert plain.validation["alignment_tax"] == pytest.approx(tax.item(), abs=1e-4)
    assert mixed.validation["alignment_tax"] < plain.validation["alignment_tax"] - 0.1
    assert [data.tokens for data in mixed.data] == [mixed.tokens - 8 * 252, 8 * 252]
    assert "Alignment tax" in outcome(read_record(tmp_path / "1"))


@pytest.mark.parametrize("stage", METHODS)
def test_unreadable_verdicts_are_left_out_and_counted(tmp_path, stage):
    def judge(prompt):
        return "Score: 4" if "<answer>\n1" in prompt else "Score: 1" if "<answer>\n2" in prompt else "Hmm."

    record = trained(job := judged(tmp_path, judge, stage, batch_size=16))

    assert 0 < record.answers["unscored"] == record.answers["unreadable_judge"] < record.answers["sampled"]
    assert sum(runs.metrics(job.out, "answers_unscored")) == record.answers["unscored"]
    assert min(runs.metrics(job.out, "reward")) >= 0.2 - 1e-9 and record.skipped_steps == 0
    assert all(tensor.isfinite().all() for tensor in runs.weights(job.out).values())


def test_a_judge_that_is_never_readable_ends_the_run(tmp_path):
    with pytest.raises(RunError, match=r"no answer could be scored .*unreadable_judge"):
        trained(judged(tmp_path, lambda _: "Hmm.", steps=100))
    assert len(runs.metrics(tmp_path / "out")) < 10


def test_a_judge_that_stops_making_sense_ends_the_run_until_it_is_mended(tmp_path):
    replies = ["Score: 1"] * 90

    def judge(_):
        return replies.pop() if replies else "Hmm."

    with pytest.raises(RunError, match="no answer could be scored"):
        trained(judged(tmp_path, judge, steps=12, checkpoint_every=2, max_lag=0))
    replies += ["Score: 1"] * 999
    assert trained(judged(tmp_path, judge, steps=12, checkpoint_every=2, max_lag=0)).steps == 12


@pytest.mark.parametrize("stage", METHODS)
def test_weights_that_cannot_sample_are_rolled_back(tmp_path, monkeypatch, stage):
    update, updates = Trainer.update, []

    def spoiling(self, *arguments):
        update(self, *arguments)
        updates.append(None)
        if len(updates) == 12:
            self.parameters["norm.weight"].detach().fill_(math.nan)

    monkeypatch.setattr(Trainer, "update", spoiling)
    record = trained(job := echo.job(tmp_path, stage, steps=18, batch_size=2, **METHODS[stage]))

    assert len(runs.events(job.out, "rolled back")) == 1 and record.skipped_steps == 10
    assert all(tensor.isfinite().all() for tensor in runs.weights(job.out).values())


def test_answers_beyond_the_reward_models_context_are_announced_and_counted(tmp_path):
    job = echo.job(
        tmp_path,
        "ppo",
        reward=echo.reward_model(),
        sequence_length=99,
        answer_tokens=80,
        temperature=50,
        steps=1,
        batch_size=30,
    )
    trained(job)

    assert "reads 64 tokens" in " ".join(job.summary)
    assert "held-out answers could be scored" in outcome(read_record(job.out))


def test_equal_rewards_move_no_weight_and_the_user_is_told(tmp_path):
    record = trained(job := judged(tmp_path, lambda _: "Score: 3", kl_weight=0, temperature=0.3))

    assert record.answers["equal_rewards"] == record.answers["sampled"] == 3 * 5 * 8
    assert "nothing to learn" in outcome(read_record(job.out))
    torch.testing.assert_close(runs.weights(job.out), runs.weights(echo.chat_model().parent), atol=0, rtol=0)


def test_endless_answers_are_cut_counted_and_penalised(tmp_path):
    record = trained(job := echo.job(tmp_path, "ppo", answer_tokens=1, steps=2, temperature=0.3))
    shown = [json.loads(line) for line in (job.out / "validation_answers.jsonl").read_text().splitlines()]

    assert record.answers["unfinished"] == record.answers["sampled"] == 10
    assert len(shown) == len(job.source.held_out) > 5
    for each in shown:
        question, answer = (turn["content"] for turn in each["messages"])
        assert each["reward"] == (answer == question[-1]) - 1
    assert record.validation["reward"] == pytest.approx(
        math.fsum(each["reward"] for each in shown) / len(shown)
    )


def test_the_preflight_refuses_what_cannot_be_scored_or_sampled(tmp_path, monkeypatch):
    plain = echo.write_prompts(tmp_path / "plain.jsonl", checked=False)
    code = write_jsonl(tmp_path / "code.jsonl", [{"prompt": "Write f.", "test_list": ["assert f() == 1"]}])
    monkeypatch.setenv("PATH", str(tmp_path))
    for changes, cause in [
        ({"data": plain}, "nothing can score answers .* --reward"),
        ({"data": plain, "rewards.rubric": "Be kind."}, "needs a judge"),
        ({"judge": str.upper}, "--judge needs a rubric"),
        (
            {
                "batch_size": 256,
                "answers": 1024,
                "sampling_rows": 10**9,
                "answer_tokens": 999,
                "sequence_length": 2000,
            },
            "Lower sampling_rows",
        ),
        ({"data": code, "sequence_length": 999}, "bubblewrap"),
        ({"reward": echo.chat_model()}, "holds no reward model"),
        ({"sequence_length": 8}, "no prompt leaves 3 tokens"),
        ({"answer_tokens": 64}, "less than sequence_length"),
        ({"answers": 1}, "grpo.answers"),
    ]:
        with pytest.raises(UsageError, match=cause):
            echo.job(tmp_path, "grpo", **changes)
    with pytest.raises(UsageError, match="train sft"):
        runs.job_for(plain, tmp_path / "out", "ppo", base=runs.write_model(tmp_path / "base"))
    assert not (tmp_path / "out").exists()


def test_another_reward_is_another_run(tmp_path):
    trained(echo.job(tmp_path, "grpo", steps=1))
    assert echo.job(tmp_path, "grpo", steps=1, **{"rewards.threads": 1}).nothing_to_do()
    with pytest.raises(UsageError, match="its validation_tokens"):
        echo.job(tmp_path, "grpo", steps=1, validation_tokens=50)
    with pytest.raises(UsageError, match="its reward model was None"):
        echo.job(tmp_path, "grpo", steps=1, data=tmp_path / "prompts.jsonl", reward=echo.reward_model())
