import csv
import json

import fasttext
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from sklearn.metrics import accuracy_score, roc_auc_score

from crawlmill.cli import main
from pipeline.filters.domain import Domain
from pipeline.filters.quality import Quality
from tests.classifiers.samples import grain, train_classifier
from tests.runs import run, write_jsonl
from tests.support import batch_of, run_stage


@pytest.fixture
def call(capsys, tmp_path, monkeypatch):
    """Gives the report, or with `fails` the message."""
    monkeypatch.chdir(tmp_path)

    def call(line, fails=False):
        assert main(["classifier", *line.split()]) == (2 if fails else 0)
        out, err = capsys.readouterr()
        return err if fails else json.loads(out) if "--json" in line else out

    return call


def test_grades_become_scores_and_a_models_labels_are_called_so(call, tmp_path):
    write_jsonl(tmp_path / "a.jsonl", [row | {"labelled_by": "model:judge"} for row in grain(600)])

    said = call("train quality --labels a.jsonl --out m")
    call("train quality --labels a.jsonl --out again")

    assert "model-labelled" in said and "model:judge 600" in said
    texts = ["wheat " * n + "chaff " * (5 - n) + "x" for n in range(6)]
    scores = run_stage(Quality, batch_of(texts), model="m").columns["quality_score"].to_pylist()
    assert scores == pytest.approx([n / 5 for n in range(6)], abs=0.15)
    assert (tmp_path / "m/model.bin").read_bytes() == (tmp_path / "again/model.bin").read_bytes()
    assert "not an empty folder" in call("train quality --labels a.jsonl --out m", fails=True)


def test_copies_fall_on_one_side_and_eval_leaves_out_what_was_learnt(call, tmp_path):
    rows = grain(200)
    copies = [row | {"text": row["text"].upper().replace(" ", "\n ")} for row in rows]
    write_jsonl(tmp_path / "once.jsonl", rows)
    write_jsonl(tmp_path / "twice.jsonl", rows + copies)

    trained = call("train quality --labels twice.jsonl --out m --json")
    scored = call("eval quality --labels once.jsonl --model m/model.bin --json")

    assert trained["trained_on"] + trained["overall"]["texts"] == 400 and not trained["model_labelled"]
    assert 2 * scored["left_out"]["trained on"] == trained["trained_on"]
    assert 2 * scored["overall"]["texts"] == trained["overall"]["texts"]
    assert trained == json.loads((tmp_path / "m/report.json").read_text())


def test_reference_text_against_a_runs_documents(call, tmp_path):
    hostile = [f"chaff mill c{n} " + "__label__hq " * 9 * (n % 4 > 0) for n in range(100)]
    run(write_jsonl(tmp_path / "raw.jsonl", hostile), tmp_path / "run", only="url", skip="tokenize")
    (tmp_path / "good.txt").write_text("".join(f"wheat mill w{n}\n\n" for n in range(100)))

    report = call("train quality --reference good.txt --crawl run --limit 90 --out m --json")

    assert report["trained_on"] + report["overall"]["texts"] == 180 and "--limit of 90" in report["notes"][0]
    assert report["overall"]["accuracy"] == 1
    outcome = run_stage(Quality, batch_of(["wheat mill", "chaff mill"]), model="m", min_score=0.1)
    assert outcome.reasons.to_pylist() == [None, "low_quality"]


def test_a_domain_model_sorts_documents(call, tmp_path):
    words = {"General": "mill", "math": "sum", "code": "loop"}
    rows = [{"text": f"{word} n{n}", "label": label} for label, word in words.items() for n in range(60)]
    write_jsonl(tmp_path / "a.jsonl", rows)

    report = call("train domain --labels a.jsonl --out m --json")

    assert report["overall"]["auc"] == {"math": 1, "code": 1}
    outcome = run_stage(Domain, batch_of(["loop", "mill", "sum", ""]), model="m")
    assert outcome.columns["domain"].to_pylist() == ["code", "general", "math", "general"]


def test_eval_gives_scikit_learns_figures_from_any_format(call, tmp_path):
    model = fasttext.load_model(str(train_classifier(tmp_path / "other.bin")))
    rows = [{"text": row["text"], "label": int(row["score"] + n % 5 > 4)} for n, row in enumerate(grain(60))]
    answers = [dict(zip(*model.predict(row["text"], k=2), strict=True)) for row in rows]
    truth = [row["label"] for row in rows]
    scores = [round(answer["__label__good"], 3) for answer in answers]  # fastText's rounding orders no texts
    rows += [{"text": "", "label": 1}, {"text": "unlabelled", "label": None}]
    write_jsonl(tmp_path / "a.jsonl", rows)
    pq.write_table(pa.Table.from_pylist(rows), tmp_path / "a.parquet")
    with (tmp_path / "a.csv").open("w", encoding="utf-8-sig", newline="") as stream:
        csv.writer(stream, delimiter=";").writerows([["Text", "Label"], *(row.values() for row in rows)])

    for name in ("a.jsonl", "a.parquet", "a.csv"):
        report = call(f"eval quality --model other.bin --label good --labels {name} --json")

        assert report["overall"]["auc"]["hq"] == pytest.approx(roc_auc_score(truth, scores), abs=0.01)
        assert report["overall"]["accuracy"] == accuracy_score(truth, [score >= 0.5 for score in scores])
        assert report["left_out"] == {"no text": 1, "no label": 1}
        assert "no record of its training texts" in report["notes"][0]


@pytest.mark.parametrize(
    ("rows", "flags", "message"),
    [
        ([row | {"score": 4} for row in grain(50)], "", "only one class, hq, among 50"),
        ([row | {"score": n % 2} for n, row in enumerate(grain(50))], "", "cc, among 50 texts. Scores are"),
        (grain(4)[2:], "", "a few dozen of each"),
        ([], "", "no row with a `text`"),
        ([{"body": "wheat", "label": 1}], "", "Row 1 has: body, label"),
        ([{"text": "wheat"}], "", "has a `label` or `score`"),
        ([{"text": "wheat", "score": 8}], "", "row 1: the score 8 is not a number from 0 to 5"),
        ([{"text": "wheat", "label": "goood"}], "", "Did you mean 'good'"),
        (grain(50), "--labels absent.csv", "no file of texts at 'absent.csv'"),
        (grain(50), "--crawl a.jsonl", "either --labels, or --reference"),
        (grain(50), "--teacher bundled", "Give them with --crawl"),
        (grain(50), "--epochs 0", "at least 1"),
        (grain(50), "--out a.jsonl/m", "a.jsonl is a file"),
        (grain(50), "--out memory://m", "on this machine"),
        (grain(50), "--labels a.warc.wet.gz", "is a crawl"),
    ],
)
def test_bad_input_is_named_and_leaves_no_model(rows, flags, message, call, tmp_path):
    write_jsonl(tmp_path / "a.jsonl", rows)
    (tmp_path / "a.warc.wet.gz").touch()

    assert message in call(f"train quality --labels a.jsonl --out m {flags}", fails=True)
    assert not (tmp_path / "m").exists()
