import numpy as np
import pyarrow as pa
import pytest

from core.errors import UsageError
from pipeline.filters.top_fraction import TopFraction, TopFractionSettings
from tests.runs import Recorder, ledger, prepare, run, yield_of
from tests.support import batch_of


def judged(scores, keep):
    stage = TopFraction(TopFractionSettings(keep=keep))
    batch = batch_of([""] * len(scores)).append_column("quality_score", pa.array(scores, pa.float32()))
    return stage.apply_decisions(batch, stage.summarize(pa.table(stage.keys(batch))))


def kept(scores, keep):
    return np.flatnonzero(judged(scores, keep).reasons.is_null()).tolist()


@pytest.mark.parametrize(
    ("scores", "keep", "expected"),
    [
        ([0.1, 0.9, 0.0, 0.5, 1.0], 0.4, [1, 4]),
        ([3e-5, 1e-5, 2e-5, 4e-5], 0.5, [0, 3]),  # DCLM's scores crowd near 0
        ([0.1, 0.2], 1, [0, 1]),
        ([0.1, 0.2], 0.01, [1]),
        ([0.1, None, 0.2, None], 0.5, [1, 2, 3]),
        ([None], 0.5, [0]),
    ],
)
def test_the_best_are_kept_and_the_unscored_pass_as_skipped(scores, keep, expected):
    assert kept(scores, keep) == expected
    assert judged(scores, keep).skipped.is_valid().to_pylist() == [score is None for score in scores]


def test_a_tie_at_the_cut_is_split_in_proportion():
    found = kept([0.9] * 1000 + [0.5] * 9000, 0.4)
    assert found[:1000] == list(range(1000))
    assert len(found) == pytest.approx(4000, abs=180)  # four standard deviations


def test_a_setting_adds_the_stage_and_another_fraction_scores_nothing_again(sample_mirror, tmp_path):
    def curated(keep, **options):
        changes = {"top_fraction.keep": keep, "quality.min_score": None}
        only = "quality,top_fraction"
        return run(
            "latest", tmp_path, mirror=sample_mirror, set=changes, only=only, skip="tokenize", **options
        )

    stage = yield_of(curated(0.25), "top_fraction")
    scores = {stage: [] for stage in (None, "top_fraction")}
    for row in ledger(tmp_path):
        scores.get(row["stage"], []).append(row["quality_score"])
    assert min(scores[None]) >= max(scores["top_fraction"]) * 0.999
    assert stage.kept == pytest.approx(stage.entered / 4, abs=3)
    recorder = Recorder()
    assert yield_of(curated(0.5, executor=recorder), "top_fraction").kept > stage.kept
    assert "read" not in recorder.phases


def test_it_is_refused_without_scores(tmp_path):
    with pytest.raises(UsageError, match="ranks the scores of 'quality'"):
        prepare("in.jsonl", tmp_path, "fineweb", {"top_fraction.keep": 0.1})
