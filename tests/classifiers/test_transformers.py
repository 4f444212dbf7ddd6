import json
import pickle
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch

from classifiers.judges import Judge
from classifiers.neural import network
from core.errors import RunError, UsageError
from crawlmill.cli import main
from pipeline.filters.domain import Domain
from pipeline.filters.quality import Quality, QualitySettings
from tests.classifiers.networks import plain_logits, write_network
from tests.classifiers.samples import grain
from tests.runs import write_jsonl
from tests.support import batch_of, run_stage

TEXTS = ["wheat", "chaff mill " * 500, "sum loop wheat\nchaff", "mill " * 7, "unknown words"]


def quality_scores(texts, **settings):
    return run_stage(Quality, batch_of(texts), **settings).columns["quality_score"].to_numpy()


def test_batched_scores_are_those_of_each_text_alone(tmp_path, monkeypatch):
    folder = write_network(tmp_path, ["junk", "fine", "other"])
    monkeypatch.setitem(network._BATCH_TOKENS, "cpu", 40)
    stage = pickle.loads(pickle.dumps(Quality(QualitySettings(model=folder, label="fine"), offline=True)))

    scores = stage.apply(batch_of(TEXTS)).columns["quality_score"].to_numpy()

    assert scores == pytest.approx(plain_logits(folder, TEXTS).softmax(1)[:, 1].numpy(), abs=1e-5)
    assert len(set(scores.round(3))) == len(TEXTS)
    assert stage.runs_network and not Quality(QualitySettings()).runs_network
    assert len(stage.apply(batch_of([])).columns["quality_score"]) == 0


def test_batches_hold_texts_of_like_length_within_the_budget():
    batches = network.batches_by_length([2, 50, 10, 3, 9, 2], tokens=20)

    assert [batch.tolist() for batch in batches] == [[1], [2, 4], [3, 0, 5]]


@pytest.mark.parametrize("bias", [-9, 2.5, 14])
def test_one_output_is_a_grade_from_0_to_5(bias, tmp_path, monkeypatch):
    monkeypatch.setenv("CRAWLMILL_MODELS", str(tmp_path))
    folder = write_network(tmp_path / "hub/owner/edu", ["LABEL_0"], bias)

    expected = (plain_logits(folder, TEXTS)[:, 0] / 5).clamp(0, 1).numpy()
    assert quality_scores(TEXTS, model="owner/edu") == pytest.approx(expected, abs=1e-5)


def test_domain_takes_math_and_code_by_name_and_the_rest_as_general(tmp_path):
    folder = write_network(tmp_path, ["Code", "news", "MATH", "sport"])

    columns = run_stage(Domain, batch_of(TEXTS), model=folder).columns

    expected = plain_logits(folder, TEXTS).softmax(1).numpy()
    assert columns["domain_math_score"].to_numpy() == pytest.approx(expected[:, 2], abs=1e-5)
    assert columns["domain_code_score"].to_numpy() == pytest.approx(expected[:, 0], abs=1e-5)


def test_a_model_that_would_give_meaningless_scores_is_refused(tmp_path):
    with pytest.raises(UsageError, match="no trained head"):
        quality_scores(TEXTS, model=write_network(tmp_path / "bare"))
    with pytest.raises(RunError, match="not a number"):
        quality_scores(TEXTS, model=write_network(tmp_path / "nan", ["cc", "hq"], float("nan")))
    whole = write_network(tmp_path / "whole", ["cc", "hq"])
    with pytest.raises(UsageError, match="is no domain model"):
        run_stage(Domain, batch_of(TEXTS), model=whole)
    for name, message in [("tokenizer.json", "no tokenizer"), ("config.json", "there is no")]:
        copy = shutil.copytree(whole, tmp_path / name, ignore=shutil.ignore_patterns(name))
        with pytest.raises(UsageError, match=message):
            quality_scores(TEXTS, model=str(copy))
    weights = Path(whole, "model.safetensors")
    weights.write_bytes(weights.read_bytes()[:-100])
    with pytest.raises(UsageError, match="cut short"):
        quality_scores(TEXTS, model=whole)


def train(capsys, *flags):
    assert main(["classifier", "train", "quality", "--json", *map(str, flags)]) == 0
    return json.loads(capsys.readouterr().out)


@pytest.mark.parametrize("graded", [True, False])
def test_a_fine_tuned_model_learns_the_labels_and_teaches_them_to_fasttext(graded, tmp_path, capsys):
    rows = [row if graded else {"text": row["text"], "label": row["score"] > 2} for row in grain(300)]
    labels, base = write_jsonl(tmp_path / "labels.jsonl", rows), write_network(tmp_path / "base")
    raw = write_jsonl(tmp_path / "raw.jsonl", [row["text"] for row in grain(600, seed=1)])

    tuned = train(capsys, "--labels", labels, "--base", base, "--epochs", 6, "--out", tmp_path / "slow")
    distilled = train(capsys, "--teacher", tmp_path / "slow", "--crawl", raw, "--out", tmp_path / "fast")

    assert tuned["overall"]["auc"]["hq"] > 0.95
    assert distilled["model_labelled"] and distilled["labelled_by"] == {"model:slow": 600}
    for name in ("slow", "fast"):
        good, poor = quality_scores(["wheat " * 5 + "x", "chaff " * 5 + "x"], model=str(tmp_path / name))
        assert good > 0.7 and poor < 0.3
    # What the teacher learnt from has reached the student too.
    main(["classifier", "eval", "quality", "--model", str(tmp_path / "fast"), "--labels", str(labels)])
    assert f"trained on {tuned['trained_on']}" in capsys.readouterr().out


@pytest.mark.gpu
@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_a_model_fine_tuned_and_run_on_a_gpu_scores_as_on_the_cpu(tmp_path, capsys):
    labels, base = write_jsonl(tmp_path / "labels.jsonl", grain(300)), write_network(tmp_path / "base")
    report = train(capsys, "--labels", labels, "--base", base, "--epochs", 6, "--out", tmp_path / "tuned")
    torch.cuda.reset_peak_memory_stats()

    scores = Judge.find("quality", str(tmp_path / "tuned"), True, "model").scores(TEXTS)[:, 1]

    assert torch.cuda.max_memory_allocated() > 0 and report["overall"]["auc"]["hq"] > 0.95
    assert scores == pytest.approx(np.clip(plain_logits(tmp_path / "tuned", TEXTS)[:, 0] / 5, 0, 1), abs=0.01)
