from collections import Counter

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pytest

from core.config import Settings
from pipeline.dedup.corpus_stage import SummaryStage, reason_where
from pipeline.recipes import catalog
from pipeline.stage import Outcome, Reason
from pipeline.steps import summing
from tests.runs import Recorder, documents, run, words, write_jsonl


class Commonest(SummaryStage):
    """Keeps the documents of the commonest length."""

    name = "commonest"
    settings_type = Settings
    reasons = (Reason("other_length", "most documents have another length"),)

    def keys(self, batch):
        lengths = pc.utf8_length(batch["text"]).cast(pa.uint64())
        return pa.record_batch({"key": lengths, "count": np.ones(len(batch), np.int64)})

    def summarize(self, totals):
        return totals.sort_by([("count", "descending")])[:1]

    def apply_decisions(self, batch, decisions):
        best = decisions.to_pylist()[0] if decisions else {"key": 0, "count": 0}
        reasons = reason_where(pc.not_equal(pc.utf8_length(batch["text"]), best["key"]), "other_length")
        return Outcome(reasons, {"commonest_count": pa.array([best["count"]] * len(batch), pa.int64())})


@pytest.fixture
def curate(tmp_path, monkeypatch):
    monkeypatch.setitem(catalog.STAGES, Commonest.name, Commonest)
    monkeypatch.setitem(catalog.SETTINGS, Commonest.name, Settings)

    def curate(stages, files, **options):
        (tmp_path / "recipe.yaml").write_text(f"stages: [{stages}]")
        inputs = [write_jsonl(tmp_path / f"in/{n}.jsonl", texts) for n, texts in enumerate(files)]
        run(inputs, tmp_path / "out", tmp_path / "recipe.yaml", skip="tokenize", **options)
        return [(row["text"], row["commonest_count"]) for row in documents(tmp_path / "out")]

    return curate


def test_counts_of_all_files_meet_through_several_levels(curate, monkeypatch):
    monkeypatch.setattr(summing, "FAN_IN", 2)
    files = [[words(n, 3), words(n, 4 + n), words(-n, 4 + n)] for n in range(5)]  # 3 words lead in no file
    recorder = Recorder()
    assert sorted(curate("commonest", files, executor=recorder)) == sorted((own[0], 5) for own in files)
    assert sum(title == "commonest add" for title, _ in recorder.tasks) == 3 + 2


@pytest.mark.parametrize(("stages", "count"), [("minhash, commonest", 2), ("commonest, minhash", 3)])
def test_it_counts_what_the_stages_before_it_leave(curate, stages, count):
    kept = curate(stages, [[words(0, 9)] * 3 + [words(1, 8), words(2, 8)]])
    assert {own for _, own in kept} == {count}


def test_a_corpus_with_nothing_left_has_no_summary(curate):
    assert curate("gopher, commonest", [["too short"]]) == []


def test_folding_on_the_way_changes_no_total(monkeypatch):
    monkeypatch.setattr(summing, "FEWEST_ROWS_TO_FOLD", 8)
    keys = np.random.default_rng(0).integers(0, 30, (20, 7))
    [total] = summing.summed(pa.record_batch({"key": own, "count": [2] * 7}) for own in keys)
    assert dict(zip(*total.to_pydict().values(), strict=True)) == Counter(2 * keys.ravel().tolist())
