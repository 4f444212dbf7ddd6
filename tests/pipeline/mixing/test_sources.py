"""Named sources: inputs that are not the web, with shares of their own."""

from collections import Counter

import pytest

from core.errors import UsageError
from tests.runs import ledger, prepare, run, token_rows, words, write_jsonl, yield_of

RECIPE = """
stages:
  - read:
      sources:
        books: books.jsonl
        Wiki-Pages: {inputs: [wiki.jsonl], skip: []}
        letters:
  - minhash
  - gopher: {min_words: 20, min_stop_words: null}
  - mix: {shares: {web: 4, books: 1, Wiki-Pages: 2, letters: 1}, max_epochs: 9}
  - tokenize: {tokenizer: train, vocab_size: 512, validation_fraction: 0}
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "own.yaml").write_text(RECIPE)
    write_jsonl(tmp_path / "web.jsonl", [words(n, 30) for n in range(80)] + [words("web", 5)])
    write_jsonl(tmp_path / "books.jsonl", [words(f"book {n}", 5) for n in range(300)] + [words(0, 30)])
    write_jsonl(tmp_path / "wiki.jsonl", [words(f"wiki {n}", 30) for n in range(10)] + [words("wiki", 5)])


def test_each_source_gets_its_share_and_only_its_filters(tmp_path):
    report = run("web.jsonl", tmp_path / "out", "own.yaml")
    rows = {row["id"]: row for row in ledger(tmp_path / "out")}
    dropped = Counter((row["stage"], row["source_name"]) for row in rows.values() if row["stage"] == "gopher")
    assert dropped == {("gopher", None): 1, ("gopher", "wiki_pages"): 1}
    assert yield_of(report, "minhash").dropped == 1  # the book that is on the web too
    assert yield_of(report, "gopher").skipped["source:books"] >= 300

    tokens = Counter()
    for row in token_rows(tmp_path / "out"):
        tokens[rows[row["id"]]["source_name"]] += len(row["input_ids"])
    assert tokens["books"] / tokens[None] == pytest.approx(1 / 4, abs=0.01)
    assert tokens["wiki_pages"] / tokens[None] == pytest.approx(2 / 4, abs=0.01)
    [letters] = [group for group in report.mix if group.name == "letters"]
    assert (letters.tokens_used, letters.tokens_short) == (0, pytest.approx(tokens[None] / 4, abs=1))


def test_a_file_that_is_an_input_too_is_read_once_as_its_sources(tmp_path):
    run("*.jsonl", tmp_path / "out", "own.yaml", only="mix")
    sources = Counter(row["source_name"] for row in ledger(tmp_path / "out"))
    assert sources == {None: 81, "books": 301, "wiki_pages": 11}


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"read.sources.papers": "wiki.jsonl"}, "'papers' has no share"),
        ({"read.sources.letters": "wiki.jsonl"}, "is in the sources 'wiki_pages' and 'letters'"),
        ({"read.sources.letters": "absent.jsonl"}, "absent.jsonl"),
        ({"read.sources.books.skip": ["gofer"]}, "Did you mean 'gopher'"),
        ({"mix.shares.book": 1}, "Did you mean 'books'"),
    ],
)
def test_a_mistake_is_named(changes, message, tmp_path):
    with pytest.raises(UsageError, match=message):
        prepare("web.jsonl", tmp_path / "out", "own.yaml", changes)
