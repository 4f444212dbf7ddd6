import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pipeline.dedup.paragraphs import ParagraphDedup
from pipeline.steps import filtering
from tests.pipeline.dedup.in_memory import judge
from tests.runs import documents, ledger, run, words, write_jsonl

SHARED = words("shared", 40)


def plainly(texts, n):
    """Each text's kept lines and share of seen n-grams, by a set that fills as the texts go by."""
    seen, found = set(), []
    for text in texts:
        kept, hits, total = [], 0, 0
        for line in text.split("\n"):
            own = line.split()
            grams = [tuple(own[i : i + n]) for i in range(len(own) - n + 1)]
            known = sum(gram in seen for gram in grams)
            kept += [] if grams and known / len(grams) > 0.8 else [line]
            hits, total = hits + known, total + len(grams)
            seen.update(grams)
        found.append(("\n".join(kept), hits / total if total else None))
    return found


LINES = st.lists(st.sampled_from(["a", "bé", "ц"]), min_size=1, max_size=9).map(" ".join)


@settings(max_examples=30)
@given(st.lists(st.lists(LINES, min_size=1, max_size=4).map("\n".join), min_size=1, max_size=6))
def test_it_equals_one_exact_filter_filled_in_the_order_of_ids(texts):
    rows = judge(ParagraphDedup, texts, {"ngram": 3})
    assert [(row["text"], row["paragraph_dedup_seen"]) for row in rows] == plainly(texts, 3)


@pytest.mark.parametrize(("new_words", "stays"), [(7, True), (6, False)])
def test_a_line_goes_above_four_fifths_of_its_13_grams(new_words, stays):
    line = f"{SHARED.upper()}, {words(1, new_words)}"  # 28 seen, of 35 or 34
    _, row = judge(ParagraphDedup, [SHARED, f"{words(2, 99)}\n{line}"])
    assert (line in row["text"], row["paragraph_dedup_lines_removed"]) == (stays, not stays)


@pytest.mark.parametrize(("own_words", "verdict"), [(19, (None, None)), (18, ("mostly_seen", "1"))])
def test_a_document_goes_above_four_fifths_and_names_its_source(own_words, verdict):
    *_, row = judge(ParagraphDedup, [words(1, 40), SHARED, f"{SHARED}\n{words(2, own_words)}"])
    assert (row["reason"], row["twin"]) == verdict


def test_an_emptied_document_goes_even_with_the_document_rule_off():
    rows = judge(ParagraphDedup, [SHARED] * 2, {"max_seen": None})
    assert [(row["reason"], row["twin"]) for row in rows] == [(None, None), ("only_seen_lines", "0")]


def test_short_lines_and_code_stay():
    short = words(0, 12)
    texts = [short, short, SHARED, f"{words(1, 99)}\n{SHARED}"]
    rows = judge(ParagraphDedup, texts, line_kinds=["p", "p", "p", "pc"])
    assert [(row["text"], row["reason"]) for row in rows] == [(text, None) for text in texts]
    assert [row["skipped"] for row in rows] == ["only_short_lines"] * 2 + [None] * 2


def test_two_characters_are_a_word_in_a_script_without_spaces():
    own, long, short = (
        "".join(map(chr, range(0x4E00 + a, 0x4E00 + b))) for a, b in [(0, 90), (90, 116), (116, 141)]
    )
    _, row = judge(ParagraphDedup, [f"{long}\n{short}", f"{own}\n{long}\n{short}"])
    assert row["text"] == f"{own}\n{short}"


@pytest.mark.parametrize("workers", [1, 4])
def test_the_smallest_id_keeps_the_one_copy_across_files_and_partitions(tmp_path, monkeypatch, workers):
    monkeypatch.setattr(filtering, "KEY_PARTITION_BYTES", 3000 * workers)
    files = [[f"{words(10 * f + n, 60)}\n{SHARED}" for n in range(3)] for f in range(3)]
    inputs = [write_jsonl(tmp_path / f"{f}.jsonl", [*texts, SHARED]) for f, texts in enumerate(files)]
    random.Random(workers).shuffle(inputs)
    options = {"set": {"paragraph_dedup.ngram": 13}, "only": "paragraph_dedup", "skip": "tokenize"}
    run(inputs, tmp_path / "out", workers=workers, **options)
    kept = documents(tmp_path / "out")
    first = min(row["id"] for row in kept)
    assert (len(kept), [row["id"] for row in kept if SHARED in row["text"]]) == (9, [first])
    assert [row["twin"] for row in ledger(tmp_path / "out") if row["reason"]] == [first] * 3
