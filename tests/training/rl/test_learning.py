"""Each method raises the reward on held-out prompts, and does not when the rewards are shuffled."""

import random

import pytest

from tests.training import runs
from tests.training.rl import echo
from training.config.presets import load_sample_settings
from training.launch.job import read_record
from training.rejection.sample import SampleRequest, sample
from training.rl.grading import Grader


def by_rejection_sampling(folder, seed):
    data = echo.write_prompts(folder / "prompts.jsonl", checked=False)
    settings = load_sample_settings(None, echo.SAMPLING | {"answers": 6, "seed": seed})
    model, sampled = str(echo.chat_model()), folder / "sampled"
    sample(SampleRequest(settings, model, str(data), str(sampled), str(echo.reward_model())), runs.CPU, print)
    return runs.job_for(
        sampled / "chats.jsonl",
        folder / "out",
        "sft",
        base=model,
        lr=2e-3,
        batch_size=16,
        steps=20,
        seed=seed,
    )


def by_ppo(folder, seed):
    return echo.job(folder, "ppo", reward=echo.reward_model(), steps=16, batch_size=48, seed=seed)


def by_grpo(folder, seed):
    return echo.job(folder, "grpo", steps=16, batch_size=8, answers=6, max_lag=2, seed=seed)


def shuffle_rewards(monkeypatch, seed):
    grade, chance = Grader.grade, random.Random(seed)

    def shuffled(self, tasks, groups, *arguments):
        grade(self, tasks, groups, *arguments)
        episodes = [episode for group in groups for episode in group]
        dealt = chance.sample([episode.reward for episode in episodes], len(episodes))
        for episode, reward in zip(episodes, dealt, strict=True):
            episode.reward = reward

    monkeypatch.setattr(Grader, "grade", shuffled)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("shuffled", [False, True])
@pytest.mark.parametrize("method", [by_rejection_sampling, by_ppo, by_grpo])
def test_only_true_rewards_raise_the_held_out_reward(tmp_path, monkeypatch, method, shuffled, seed):
    before = echo.chance_of_being_right(echo.chat_model())
    if shuffled:
        shuffle_rewards(monkeypatch, seed)
    runs.train_here(job := method(tmp_path, seed))

    gain = echo.chance_of_being_right(job.model_folder) - before
    print(f"from {before:.3f}, by {gain:+.3f}")
    assert 0.3 < before < 0.6
    assert gain < 0.12 if shuffled else gain > 0.16
    assert read_record(job.out).stages[-1].skipped_steps == 0
