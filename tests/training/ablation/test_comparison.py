from pathlib import Path

import numpy as np
import pytest
from scipy import stats

from core.errors import UsageError
from core.formats.manifest import TokenizerInfo
from tests.training.shards import write_run
from training.ablation.budget import with_equal_tokens
from training.ablation.intervals import mean_over_seeds, paired_difference
from training.ablation.page import markdown
from training.ablation.report import Ablation, Arm, compare
from training.ablation.scores import HeldOut, Scores
from training.config.schedule import Schedule
from training.config.settings import PretrainSettings
from training.inference.prompts import Prompted
from training.inference.reading.layouts import Question
from training.inference.task import Task

AFTER, BEFORE = (
    np.array([[20.0], [21], [23], [22]]),
    np.array([[22.0], [24], [24.5], [25]]),
)  # one text's bits


def test_on_one_text_the_intervals_are_scipys():
    mean = mean_over_seeds(AFTER, [10])
    assert (mean.low, mean.high) == pytest.approx(
        stats.ttest_1samp(AFTER[:, 0] / 10, 0).confidence_interval()
    )
    paired = stats.ttest_rel(AFTER[:, 0] / 10, BEFORE[:, 0] / 10)
    assert 0.05 / 10 < paired.pvalue < 0.05
    for comparisons, noise in ((1, False), (10, True)):
        found = paired_difference(AFTER, BEFORE, [10], comparisons)
        assert (found.low, found.high) == pytest.approx(paired.confidence_interval(1 - 0.05 / comparisons))
        assert found.noise == noise


def test_seeds_that_agree_on_a_few_lucky_questions_are_noise():
    right, baseline = np.array([1.0, 1, 1, 0, 0, 1, 0, 1]), np.array([0.0, 0, 1, 1, 0, 0, 0, 1])
    found = paired_difference(np.tile(right, (3, 1)), np.tile(baseline, (3, 1)), [1] * 8, 1)
    assert (found.low, found.high) == pytest.approx(stats.ttest_rel(right, baseline).confidence_interval())
    assert found.by_seed == [0.25] * 3 and found.noise


def test_without_any_spread_nothing_is_claimed():
    for gap in (0, 1):
        found = paired_difference(np.full((3, 1), float(gap)), np.zeros((3, 1)), [1], 1)
        assert (found.low, found.high, found.noise) == (gap, gap, True)


def compared(by_arm):
    """Each arm has (files, seeds, texts) amounts."""
    scores = {
        arm: [
            [Scores(metrics={"bits_per_byte": [(x, 1) for x in seed]}, counts={}) for seed in file]
            for file in own
        ]
        for arm, own in by_arm.items()
    }
    files = len(next(iter(by_arm.values())))
    return compare([HeldOut(Path(), Task(f"<{n}>", [], [], None), "") for n in range(files)], scores)


def test_equal_recipes_are_told_apart_in_one_report_of_twenty():
    """With eight uncorrected comparisons it would be more than one in four."""
    draw, false_reports = np.random.RandomState(0), 0
    for _ in range(200):
        results = compared({arm: draw.normal(size=(4, 3, 1)).tolist() for arm in "abc"})
        false_reports += any(not gap.noise for result in results for gap in result.differences.values())
    assert 2 <= false_reports <= 20


def test_two_seeds_that_happen_to_agree_do_not_pass_for_many():
    """The seeds differ far more than the items, which pooled degrees of freedom would hide."""
    draw = np.random.RandomState(0)
    gaps = (draw.normal(size=(2, 1)) + draw.normal(0, 1.2, 30) for _ in range(600))
    found = [paired_difference(gap, np.zeros_like(gap), [1] * 30, 6) for gap in gaps]
    assert sum(not each.noise for each in found) <= 10  # 5 are expected, at a sixth of 5%


def test_beating_chance_takes_more_than_seeds_that_agree():
    """Of 100 guesses between two, 55 right are one deviation above chance, and 80 are six."""
    quiz = Task("quiz", [], [Prompted(Question("arc", "?", ("a", "b"), 0), "?", False)] * 100, 0)
    scores = {
        str(right): [[Scores(metrics={"accuracy": [(n < right, 1) for n in range(100)]}, counts={})] * 3]
        for right in (20, 55, 80)
    }
    [result] = compare([HeldOut(Path(), quiz, "")], scores)
    assert (result.chance, result.above_chance) == (0.5, ["80"])


def test_the_page_says_better_worse_or_noise():
    shaken = BEFORE + np.array([[0.1], [-0.1], [0.2], [-0.1]])
    by_arm = {"raw": [BEFORE], "good": [shaken - 5], "bad": [shaken + 5], "same": [shaken]}
    sizes = {
        "records": 9,
        "documents": 9,
        "unique_tokens": 9,
        "epochs": 1,
        "skipped_steps": [],
        "overlap": [],
    }
    tokenizer = TokenizerInfo(name="t", fingerprint="", vocab_size=9, end_of_text_id=0, dtype="uint16")
    run = {
        "inputs": [],
        "tokenizer": tokenizer,
        "parameters": 9,
        "tokens": 9,
        "settings": {},
        "seeds": range(4),
    }
    page = markdown(
        Ablation(**run, arms=[Arm(name=name, **sizes) for name in by_arm], results=compared(by_arm))
    )
    assert r"\<0\>, bits per byte: good is better than raw by 4.9750." in page
    assert "bad is worse than raw by 5.0250." in page
    assert "the difference between same and raw is noise." in page


def test_the_budget_is_whole_steps_within_the_smallest_corpus(tmp_path):
    corpora = {name: write_run(tmp_path / name, [[1] * 9] * size) for name, size in (("a", 99), ("b", 35))}

    def tokens(**values):
        settings = with_equal_tokens(PretrainSettings(sequence_length=10, **values), corpora)
        return Schedule.of_tokens(settings, settings.tokens).amount()

    assert tokens(batch_tokens=100) == tokens(batch_tokens=100, budget_tokens=5000) == 300
    assert tokens(batch_tokens=50) == 350
    assert tokens(batch_tokens=100, budget_tokens=200) == 200
    assert tokens(batch_tokens=100, tokens=700) == 700
    with pytest.raises(UsageError, match="the recipe b keeps 350 tokens, and one step reads 400"):
        tokens(batch_tokens=400)
