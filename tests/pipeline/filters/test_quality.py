import fasttext
import numpy as np
import pyarrow as pa
import pytest

from classifiers.rebuilding.quality import good_documents
from core.errors import UsageError
from pipeline.filters.quality import Quality, QualitySettings, pareto_limits
from tests.classifiers.samples import ENGLISH, train_classifier
from tests.runs import ledger, run, write_jsonl, yield_of
from tests.support import batch_of, run_stage, shared

SPAM = [
    "watch movies free hd stream full movie download torrent watch now no signup " * 20,
    "Locksmith Leeds. Emergency locksmith Leeds. 24 hour Leeds locksmith. Locksmith in Leeds prices. " * 12,
    "Home | About us | Contact | Log in | Register | Cart | Wishlist | Privacy | Sitemap | FAQ",
]


def test_the_bundled_model_keeps_prose_and_drops_keyword_spam():
    outcome = run_stage(Quality, batch_of([ENGLISH, "\n".join([ENGLISH] * 50), *SPAM, "", " "]))

    assert outcome.reasons.to_pylist() == [None, None] + ["low_quality"] * 5


@pytest.mark.parametrize("name", ["english", "eng", "eng_Latn"])
def test_a_language_by_another_name_would_pass_everything_and_is_refused(name):
    with pytest.raises(UsageError, match=r"quality\.languages: .*such as"):
        QualitySettings.parse({"languages": name}, "quality")
    assert QualitySettings.parse({"languages": "hi-Latn"}, "quality").languages == ["hi-latn"]


def test_other_languages_code_and_math_are_skipped_and_say_so():
    batch = batch_of(
        [SPAM[0]] * 5, language=["de", "en", "en", None, "en"], domain=[None, "code", "math", None, "general"]
    )

    outcome = run_stage(Quality, batch)

    assert outcome.skipped.to_pylist() == ["language:de", "domain:code", "domain:math", None, None]
    assert outcome.reasons.to_pylist() == [None, None, None, "low_quality", "low_quality"]
    assert outcome.columns["quality_score"].null_count == 3
    assert [Quality(QualitySettings()).covers(code) for code in ("en", "de")] == [True, False]
    assert run_stage(Quality, batch, languages="en,de").reasons[0].as_py() == "low_quality"
    assert run_stage(Quality, batch, min_score=None).reasons.null_count == 5
    assert (
        run_stage(Quality, batch_of([])).columns["quality_score"].type
        == outcome.columns["quality_score"].type
    )


@pytest.mark.parametrize("name", ["path", "owner/repo/weights/model.bin"])
def test_another_model_scores_the_whole_text_as_fasttext_does(name, tmp_path, monkeypatch):
    monkeypatch.setenv("CRAWLMILL_MODELS", str(tmp_path))
    (folder := tmp_path / "hub/owner/repo/weights").mkdir(parents=True)
    path = str(train_classifier(folder / "model.bin"))
    text = "chaff\n" * 700 + "wheat\n" * 800
    labels, probabilities = fasttext.load_model(path).predict(text.replace("\n", " "), k=2)

    outcome = run_stage(
        Quality, batch_of([text]), model=path if name == "path" else name, label="__label__good"
    )

    expected = probabilities[labels.index("__label__good")]
    assert outcome.columns["quality_score"].to_pylist() == [pytest.approx(expected)]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"model": "absent.bin"}, "no file at"),
        ({"model": "models/absent.bin"}, "no file at"),
        ({"model": "/absent/model"}, "no file at"),
        ({"model": __file__}, "not a fastText model"),
        ({"model": "owner/repo"}, "--offline fetches nothing"),
        ({"slow_model": "absent.bin"}, "quality.slow_model: there is no file"),
        ({"uncertain": [0.6, 0.2]}, "a lower and a higher score"),
    ],
)
def test_mistakes_show_before_any_work(settings, message, tmp_path, monkeypatch):
    monkeypatch.setenv("CRAWLMILL_MODELS", str(tmp_path))

    with pytest.raises(UsageError, match=message):
        Quality(QualitySettings.parse(settings, "quality"), offline=True)


def test_a_model_without_the_label_or_with_no_other_is_refused(tmp_path):
    path = str(train_classifier(tmp_path / "model.bin"))
    with pytest.raises(UsageError, match=r"Did you mean 'good'.*quality\.label"):
        run_stage(Quality, batch_of([]), model=path, label="goood")

    (tmp_path / "one.txt").write_text("__label__hq wheat\n" * 20)
    fasttext.train_supervised(str(tmp_path / "one.txt"), dim=2, thread=1, verbose=0).save_model(path)
    with pytest.raises(UsageError, match="fewer than two labels"):
        run_stage(Quality, batch_of([]), model=path)


def test_the_less_likely_of_two_labels_scores_as_in_dclm(tmp_path):
    path = str(train_classifier(tmp_path / "model.bin"))
    text = "chaff wheat chaff"
    [label], [probability] = fasttext.load_model(path).predict(text)

    scores = run_stage(Quality, batch_of([text]), model=path, label="good").columns["quality_score"]

    assert label == "__label__bad" and scores.to_pylist() == [pytest.approx(1 - probability, abs=1e-7)]


def test_the_default_threshold_keeps_good_short_documents():
    for texts in good_documents(shared("data")).values():
        assert run_stage(Quality, batch_of(texts)).reasons.null_count >= 0.97 * len(texts)


@pytest.mark.parametrize("score", [0, 0.5, 0.9, 1])
def test_the_pareto_rule_keeps_as_many_as_gpt3s_formula(score):
    ids = pa.array([f"doc-{n}" for n in range(50_000)])

    kept = np.mean(pareto_limits(ids, np.full(len(ids), score, np.float32)) > 9)

    assert kept == pytest.approx(np.mean(np.random.default_rng(0).pareto(9, 10**6) > 1 - score), abs=0.007)


def test_the_pareto_draw_goes_by_id_and_replaces_the_default_threshold():
    batch = batch_of([ENGLISH, SPAM[0]] * 100)

    reasons = run_stage(Quality, batch, pareto_alpha=1).reasons.to_pylist()

    assert set(reasons[::2]) == set(reasons[1::2]) == {None, "pareto_draw"}
    assert run_stage(Quality, batch[150:], pareto_alpha=1).reasons.to_pylist() == reasons[150:]
    both = run_stage(Quality, batch, pareto_alpha=1, min_score=0.3).reasons.to_pylist()
    assert both[::2] == reasons[::2] and set(both[1::2]) == {"low_quality"}


def test_a_cascade_asks_the_slow_model_only_when_unsure_and_the_report_counts_it(tmp_path):
    """Here the slow model is the fast one with its labels swapped, so it gives one minus the first score."""
    path = str(train_classifier(tmp_path / "model.bin"))
    texts = ["wheat", "chaff", "wheat " * 10 + "chaff " * 11, "wheat " * 11 + "chaff " * 10]
    models = {"model": path, "label": "good", "slow_model": path, "slow_label": "bad"}
    settings = {f"quality.{k}": v for k, v in (models | {"uncertain": [0.1, 0.9], "min_score": 0.5}).items()}

    inputs, out = write_jsonl(tmp_path / "in.jsonl", texts), tmp_path / "out"
    report = run(inputs, out, set=settings | {"quality.pareto_alpha": 0}, only="quality", skip="tokenize")

    rows = ledger(out)
    fast = [row["quality_fast_score"] for row in rows]
    assert [row["quality_score"] for row in rows] == pytest.approx([*fast[:2], 1 - fast[2], 1 - fast[3]])
    assert [row["reason"] for row in rows] == [None, "low_quality", None, "low_quality"]
    assert yield_of(report, "quality").skipped == {"cascade:fast_model_only": 2}
