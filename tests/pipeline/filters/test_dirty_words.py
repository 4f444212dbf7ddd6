import gzip
import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from core.errors import UsageError
from pipeline.filters.dirty_words import DirtyWords, DirtyWordsSettings
from tests.support import batch_of, run_stage, shared

DROPPED = "too_many_dirty_words"


def counts(texts, language="en", **settings):
    outcome = run_stage(DirtyWords, batch_of(texts, language=language), **settings)
    return outcome.columns["dirty_words_count"].to_pylist()


def reasons(texts, language="en", **settings):
    return run_stage(DirtyWords, batch_of(texts, language=language), **settings).reasons.to_pylist()


def listing(tmp_path, text, name="list.txt"):
    (tmp_path / name).write_bytes(text.encode())
    return str(tmp_path / name)


def test_entries_are_literal_even_with_symbols_at_their_ends(tmp_path):
    lists = listing(tmp_path, "ass\n@$$\nx++\n#$%!\n")
    texts = ["an ASS.", "an @$$ here", "try x++;", "oh #$%!", "classic assembly", "max++ xx"]
    assert counts(texts, lists=lists) == [1, 1, 1, 1, 0, 0]
    assert reasons(texts, lists=lists, min_count=1) == [DROPPED] * 4 + [None] * 2


def test_word_boundaries_in_other_scripts(tmp_path):
    lists = listing(tmp_path, "कम\nหมู\n苹果\ncafé\nλόγος\nit's\n")
    texts = ["कम कमी कमल", "กินหมูย่าง", "我吃苹果了", "CAFE\u0301 cafés", "ΛΌΓΟΣ", "it’s"]
    assert counts(texts, "xx", lists=lists) == [1] * 6


def test_density_and_count_must_both_be_passed(tmp_path):
    texts = ["bad " * bad + "fine " * (total - bad) for bad, total in [(3, 3), (4, 199), (4, 200), (0, 0)]]
    outcome = run_stage(DirtyWords, batch_of(texts), lists=listing(tmp_path, "bad"))
    assert outcome.reasons.to_pylist() == [None, DROPPED, None, None]
    assert outcome.columns["dirty_words_density"].to_pylist() == [0, 4 / 199, 4 / 200, 0]


def test_a_porn_page_goes_and_pages_about_sex_stay():
    texts = [
        "Free porn videos in HD. Horny MILFs, big tits and live sex cams, with new XXX movies every day.",
        "The build broke again. Fuck.",
        "Sex education covers the penis, vagina, anus and breasts. Condoms make oral sex and anal sex safer. "
        "Semen carries sperm. Ask a nurse about pain during intercourse, orgasm or masturbation.",
        "The porn bill passed. Porn sites must check ages, and sharing revenge porn is now a sex offence. "
        "Critics say that pornography and rape cases need funding, not a porn filter.",
    ]
    assert reasons(texts) == [DROPPED, None, None, None]
    assert reasons(["免费黄片，成人视频，巨乳，国产自拍，每日更新。"], "zh") == [DROPPED]


def test_each_row_is_judged_by_its_own_language():
    outcome = run_stage(DirtyWords, batch_of(["slut " * 5] * 4, language=["en", None, "de", "sv"]))
    assert outcome.reasons.to_pylist() == [DROPPED, DROPPED, None, None]
    assert outcome.columns["dirty_words_count"].to_pylist() == [5, 5, 0, None]
    assert outcome.skipped.to_pylist() == [None, None, None, "language:sv"]


def test_an_empty_batch_has_the_same_types():
    empty, full = (run_stage(DirtyWords, batch_of(texts)) for texts in ([], ["a"]))
    assert {k: v.type for k, v in empty.columns.items()} == {k: v.type for k, v in full.columns.items()}
    assert empty.reasons.type == empty.skipped.type == pa.string()


def test_long_runs_end():
    texts = ["😀 " * 100 + "word", "^" * 10**6, "a" * 10**5, "free" + " " * 10**6 + "porn"]
    assert counts(texts) == [0, 0, 0, 1]


@pytest.mark.parametrize("text", ["\ufeffBAD \r\n\r\n# note\r\nvery  rude\r\n", '"bad";"very rude";\n'])
def test_lists_as_people_save_them(tmp_path, text):
    listing(tmp_path, text, "EN.TXT")
    assert counts(["bad and very\nrude note"], lists=str(tmp_path)) == [2]


@pytest.mark.parametrize(
    ("name", "text", "lists", "message"),
    [
        ("en.txt", "a", "nowhere", "cannot be read"),
        ("en.txt", "\n", ".", "has no entry"),
        ("english.txt", "a", ".", "not named by a language code"),
        ("notes.md", "a", ".", "holds no list"),
    ],
)
def test_mistakes_show_before_any_work(tmp_path, name, text, lists, message):
    listing(tmp_path, text, name)
    with pytest.raises(UsageError, match=message):
        DirtyWords(DirtyWordsSettings(lists=str(tmp_path / lists)))


def test_every_entry_of_ldnoobw_finds_itself():
    folder = shared("data/text/ldnoobw")
    stage = DirtyWords(DirtyWordsSettings(lists=str(folder)))
    assert len(stage.files) == 28
    for path in folder.iterdir():
        language = {"fil": "tl"}.get(path.stem, path.stem.split("-")[0])
        texts = [f"({line})" for line in path.read_text().splitlines() if line.strip()]
        assert (
            min(stage.apply(batch_of(texts, language=language)).columns["dirty_words_count"].to_pylist()) >= 1
        )


def test_the_bundled_lists_spare_ordinary_pages_and_wikipedia():
    pages = pq.read_table(shared("data/pages/wcxb_dev.parquet"), columns=["main_text"])["main_text"]
    assert set(reasons(pages.fill_null("").to_pylist())) == {None}
    with gzip.open(shared("data/text/xquad_wikipedia_paragraphs.jsonl.gz")) as lines:
        rows = [json.loads(line) for line in lines]
    assert set(reasons([row["text"] for row in rows], [row["lang"] for row in rows])) == {None}
