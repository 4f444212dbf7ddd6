import collections
import gzip
import json
import pickle
import shutil

import pytest
import yaml

from classifiers import language as identifiers
from core.errors import UsageError
from pipeline.filters.language import Language, LanguageSettings
from tests.classifiers.samples import CODE, ENGLISH, GERMAN, MATH, NORWEGIAN, lid_path, train_classifier
from tests.support import batch_of, run_stage, shared

FORMULAS = "\n".join(rf"$$\zeta_{n} = \sum_k \mu(k) \otimes \xi^{{{n}}}$$" for n in range(30))
ASSEMBLY = "\n".join(f"    ld r{n}, [sp, #{4 * n}]\n    bne .L{n}\n    mov ax, dx" for n in range(20))


@pytest.fixture(params=["py3langid", "fastText"])
def model(request):
    return lid_path() if request.param == "fastText" else request.param


def judge(texts, model, line_kinds=None, **settings):
    batch = batch_of(texts, language=None, **({"line_kinds": line_kinds} if line_kinds else {}))
    outcome = run_stage(Language, batch, model=model, **settings)
    return list(zip(outcome.columns["language"].to_pylist(), outcome.reasons.to_pylist(), strict=True))


def test_only_the_languages_asked_for_are_kept(model):
    assert judge([ENGLISH, GERMAN, NORWEGIAN, ENGLISH.upper()], model, keep=yaml.safe_load("[EN, no]")) == [
        ("en", None),
        ("de", "other_language"),
        ("no", None),
        ("en", None),
    ]


def test_the_whole_text_decides_and_not_its_start(model):
    texts = [
        "A short history of the old mill\n" + "\n".join([GERMAN] * 5),
        "\n".join([ENGLISH] * 6 + [GERMAN] * 60),
    ]

    assert judge(texts, model) == [("de", None)] * 2


def test_prose_decides_the_language_of_a_page_full_of_code(model):
    text = "\n".join([GERMAN, *[CODE["C"]] * 30])
    marked = "p" + "c" * text.count("\n")

    assert judge([text, text, GERMAN], model, [marked, "p" * len(marked), "c"]) == [("de", None)] * 3


@pytest.mark.parametrize("marked", [True, False])
def test_code_and_formulas_are_english_and_spared(model, marked):
    texts = [*CODE.values(), ASSEMBLY, FORMULAS, MATH["LaTeX"]]
    kinds = [("f" if "$$" in text else "c") * (text.count("\n") + 1) for text in texts] if marked else None

    assert judge(texts, model, kinds, keep="en", min_score=0.65) == [("en", None)] * len(texts)


def test_sparing_is_reported_and_can_be_turned_off(model):
    batch = batch_of([ASSEMBLY, FORMULAS, ENGLISH])
    spared = run_stage(Language, batch, model=model, keep="en", min_score=0.65)
    judged = run_stage(Language, batch, model=model, keep="en", min_score=0.65, spare_code=False)

    assert spared.skipped.to_pylist() == ["domain:code", "domain:math", None]
    assert judged.reasons.is_null().to_pylist() == [False, False, True]


def test_a_text_without_letters_has_no_language(model):
    assert judge(["", "  ", "...", "😀 " * 100], model) == [(None, "unsure_language")] * 4


def test_the_default_score_keeps_languages_with_close_neighbours(model):
    sentences = collections.defaultdict(list)
    with gzip.open(shared("data/text/multilingual.jsonl.gz")) as lines:
        for row in map(json.loads, lines):
            sentences[row["lang"]].append(row["text"])

    for name, code in {"swh_Latn": "sw", "npi_Deva": "ne", "urd_Arab": "ur", "zho_Hans": "zh"}.items():
        texts = [" ".join(sentences[name][start : start + 8]) for start in range(0, 160, 8)]
        assert judge(texts, model) == [(code, None)] * 20


@pytest.mark.parametrize(
    ("typed", "read"),
    [
        ("en", ["en"]),
        ("EN, de", ["de", "en"]),
        ("en de", ["de", "en"]),
        ("[en;de]", ["de", "en"]),
        ("no", ["no"]),
        ("ALL", "all"),
        ("[all]", "all"),
    ],
)
def test_languages_are_read_as_people_type_them(typed, read):
    assert LanguageSettings.parse({"keep": yaml.safe_load(typed)}, "language").keep == read


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"keep": ["eng"]}, "'eng'. Did you mean 'en'"),
        ({"keep": []}, "names no language"),
        ({"keep": [True]}, "must be language codes"),
        ({"model": "absent.bin"}, "no file at 'absent.bin'"),
        ({"model": __file__}, "not a fastText model"),
    ],
)
def test_mistakes_show_before_any_work(settings, message):
    with pytest.raises(UsageError, match=message):
        Language(LanguageSettings.parse({"model": "py3langid"} | settings, "language"), offline=True)


def test_auto_takes_a_stored_model_else_a_download_else_py3langid(tmp_path, monkeypatch):
    def chosen(offline):
        return Language(LanguageSettings(), offline).files[0].name

    monkeypatch.setenv("CRAWLMILL_MODELS", str(tmp_path))
    downloaded = identifiers.ModelFile.at(train_classifier(tmp_path / "downloaded.bin", good="en", bad="de"))
    monkeypatch.setattr(identifiers, "fetch", lambda *_: downloaded)
    assert (chosen(offline=True), chosen(offline=False)) == ("py3langid", "downloaded.bin")

    for name in ("lid.176.ftz", "lid.176.bin"):
        shutil.copy(downloaded.path, tmp_path / name)
        assert chosen(offline=True) == chosen(offline=False) == name


def test_the_pinned_checksum_is_that_of_the_published_file():
    assert identifiers.ModelFile.at(shared("data/models/lid.176.ftz")).sha256 == identifiers.LID_SHA256


def test_a_used_stage_pickles_small_and_any_batch_gives_the_same_types(model):
    stage = Language(LanguageSettings(model=model), offline=True)
    full = stage.apply(batch_of([GERMAN, CODE["C"]]))
    pickled = pickle.dumps(stage)
    empty = pickle.loads(pickled).apply(batch_of([]))

    assert len(pickled) < 10_000
    assert [column.type for column in empty.columns.values()] == [c.type for c in full.columns.values()]
