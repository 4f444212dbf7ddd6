"""The recipes other than the default, on the sample."""

import fasttext
import pytest

from core.errors import UsageError
from pipeline.filters.language import Language, LanguageSettings
from pipeline.ledger.views import notes
from pipeline.recipes.recipe import load_recipe
from tests.classifiers.samples import ENGLISH, train_classifier
from tests.runs import documents, ledger, run, write_jsonl, yield_of
from tests.support import batch_of

OFFLINE = {"language.model": "py3langid", "tokenize.vocab_size": 512}


def in_hub(tmp_path, monkeypatch, name):
    """Where a download would have put it."""
    monkeypatch.setenv("CRAWLMILL_MODELS", str(tmp_path))
    path = tmp_path / "hub" / name
    path.parent.mkdir(parents=True)
    return path


def test_gpt3_keeps_by_the_draw_and_mixes_a_named_source(sample_mirror, tmp_path):
    source = {"read.sources.wikipedia": str(write_jsonl(tmp_path / "wiki.jsonl", [ENGLISH]))}
    settings = OFFLINE | source | {"tokenize.validation_fraction": 0}
    report = run("latest", tmp_path / "out", "gpt3", settings, mirror=sample_mirror)

    scores = [row["quality_score"] for row in ledger(tmp_path / "out") if row["quality_score"] is not None]
    expected = sum((2 - score) ** -9 for score in scores)
    assert yield_of(report, "quality").kept - 1 == pytest.approx(expected, abs=3 * expected**0.5)
    assert {group.name for group in report.mix if group.tokens_used} == {"web", "wikipedia"}
    assert yield_of(report, "decontaminate").skipped == {"no_benchmarks_named": report.documents}


def test_dclm_keeps_the_best_tenth(sample_mirror, tmp_path):
    report = run("latest", tmp_path, "dclm", OFFLINE, mirror=sample_mirror)

    cut = yield_of(report, "top_fraction")
    assert cut.kept == pytest.approx(cut.entered / 10, abs=1) and cut.entered > 100
    lost = [row["quality_score"] for row in ledger(tmp_path) if row["stage"] == "top_fraction"]
    assert min(row["quality_score"] for row in documents(tmp_path)) >= max(lost) - 1e-3


def test_dclm_reads_its_published_classifiers_labels(tmp_path, monkeypatch):
    recipe = load_recipe("dclm", only=["quality"])
    path = in_hub(tmp_path, monkeypatch, recipe.settings["quality"].model)
    with pytest.raises(UsageError, match="fasttext-oh-eli5"):
        recipe.stages(offline=True)
    train_classifier(path, good="hq", bad="cc")

    scores = recipe.stages(offline=True)[-1].apply(batch_of(["wheat", "chaff"])).columns["quality_score"]
    assert scores.to_pylist() == pytest.approx([1, 0], abs=0.05)


def test_indic_says_which_languages_each_model_and_list_lacks(sample_mirror, tmp_path):
    report = run("latest", tmp_path, "indic", OFFLINE, mirror=sample_mirror)

    lacking = {stage.name: set(stage.uncovered_languages) for stage in report.stages}
    assert len(lacking["quality"]) == 22 and lacking["quality"] - lacking["dirty_words"] == {"hi"}
    assert "sat" in lacking["language"] and "ta" not in lacking["language"] and not lacking["gopher"]
    assert any(note.startswith("Languages not covered by language: ") for note in notes(report))
    assert set(report.languages) == {"en"}


def test_glotlids_labels_become_the_usual_codes(tmp_path, monkeypatch):
    words = {
        "hin_Deva": "नदी", "hin_Latn": "nadi", "npi_Deva": "खोला", "kas_Arab": "کول", "kas_Deva": "कॅल",
        "cmn_Hani": "河", "dgo_Deva": "नैह्र", "zxx_Latn": "qqq",
    }  # fmt: skip
    (tmp_path / "lines").write_text("".join(f"__label__{k} {word}\n" for k, word in words.items()) * 200)
    model = fasttext.train_supervised(str(tmp_path / "lines"), dim=8, lr=1, thread=1, verbose=0)
    model.save_model(str(in_hub(tmp_path, monkeypatch, "cis-lmu/glotlid/model_v3.bin")))

    stage = Language(LanguageSettings(model="glotlid", spare_code=False), offline=True)
    outcome = stage.apply(batch_of(list(words.values())))

    assert outcome.columns["language"].to_pylist()[:-1] == ["hi", "hi-Latn", "ne", "ks", "ks", "zh", "doi"]
    assert outcome.reasons.to_pylist() == [None] * 7 + ["unsure_language"]
