"""Sampling beside training on a GPU, in bf16 and on streams of its own. `make test-gpu` runs these."""

import pytest
import torch

from tests.training import runs
from tests.training.rl import echo
from training.config.presets import load_sample_settings
from training.launch.hardware import Hardware
from training.rejection.sample import SampleRequest, sample

pytestmark = [pytest.mark.gpu, pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")]


@pytest.mark.parametrize(("stage", "sizes"), [("ppo", {"batch_size": 48}), ("grpo", {"batch_size": 8})])
def test_the_held_out_reward_rises(tmp_path, stage, sizes):
    job = echo.job(tmp_path, stage, reward=echo.reward_model(), hardware=Hardware.detect(), steps=16, **sizes)
    runs.supervised(job)

    assert runs.metrics(job.out, "ratio_gap")[0] < 0.05
    assert echo.chance_of_being_right(job.model_folder) > echo.chance_of_being_right(echo.chat_model()) + 0.16


def test_a_reward_model_follows_the_cpus(tmp_path):
    data, changes = (
        echo.write_rankings(tmp_path / "rows.jsonl"),
        {"base": echo.chat_model(), "lr": 1e-3, "steps": 8},
    )
    runs.train_here(runs.job_for(data, tmp_path / "cpu", "reward", **changes))
    runs.supervised(runs.job_for(data, tmp_path / "gpu", "reward", hardware=Hardware.detect(), **changes))

    assert runs.metrics(tmp_path / "gpu", "loss") == pytest.approx(
        runs.metrics(tmp_path / "cpu", "loss"), abs=0.02
    )


def test_rejection_sampling_uses_every_gpu(tmp_path):
    data, settings = echo.write_prompts(tmp_path / "prompts.jsonl"), load_sample_settings(None, echo.SAMPLING)
    request = SampleRequest(settings, str(echo.chat_model()), str(data), str(tmp_path / "out"))

    record = sample(request, Hardware.detect(), print)

    assert record.chats > 250 and record.best_reward == 1 and 0.3 < record.mean_reward < 0.7
