import gzip
import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from crawlmill.cli import main
from tests.runs import documents, result_bytes, run, token_rows, words, write_jsonl
from tests.tokenizer.test_fast_path import bpe
from tests.tokenizer.vocabularies import has_fast_path
from tokenizer.vocabulary import Tokenizer

HINDI = ["हिन्दी भाषा में किताबें पढ़ना अच्छा है।", "किताबें हिन्दी में पढ़ना"]


def command(*arguments):
    return main(["tokenizer", *map(str, arguments)])


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.fixture
def base(tmp_path):
    """A token for each byte, and one for "ab"."""
    (tmp_path / "base").mkdir()
    bpe([("a", "b")]).save(str(tmp_path / "base/tokenizer.json"))
    return tmp_path / "base"


def test_the_same_texts_give_the_same_tokenizer_from_any_kind_of_file(tmp_path):
    write_jsonl(tmp_path / "a.jsonl", HINDI)
    pq.write_table(pa.table({"body": HINDI}), tmp_path / "a.parquet")
    (tmp_path / "folder").mkdir()
    (tmp_path / "folder/a.TXT.gz").write_bytes(gzip.compress("\r\n\r\n".join(HINDI).encode("utf-8-sig")))
    results = []
    for name, *flags in (["a.jsonl"], ["a.parquet", "--text-field", "body"], ["folder"]):
        assert command("train", tmp_path / name, "--out", tmp_path / "out", *flags) == 0
        results.append(contents(tmp_path / "out"))

    assert results[0] == results[1] == results[2]
    assert len(Tokenizer.load(tmp_path / "out").encode_prompt(" पढ़ना")) == 1


def test_eval_counts_by_language_and_notices_a_lossy_tokenizer(base, tmp_path, capsys):
    from tokenizers.normalizers import Lowercase

    lossy = bpe([])
    lossy.normalizer = Lowercase()
    lossy.save(str(tmp_path / "lossy.json"))
    rows = [{"lang": "en", "text": "abab"}, {"lang": "en", "text": "Ab"}, {"lang": "hi", "text": "कि"}, {}]
    write_jsonl(tmp_path / "a.jsonl", rows)
    write_jsonl(tmp_path / "b.jsonl", [{"metadata": {"language": "hi"}, "text": "क"}])
    (tmp_path / "de.txt").write_text("ü\n")
    inputs = [tmp_path / name for name in ("a.jsonl", "b.jsonl", "de.txt")]
    call = ["eval", *inputs, "--tokenizer", base, "--tokenizer", tmp_path / "lossy.json"]

    assert command(*call, "--json") == 0
    printed = json.loads(capsys.readouterr().out)
    exact, inexact = printed["tokenizers"].values()
    ratios = {language: counts["characters_per_token"] for language, counts in exact["languages"].items()}
    assert ratios == {"de": 1 / 2, "en": 6 / 4, "hi": 3 / 9}
    assert (exact["total"]["inexact_texts"], inexact["total"]["inexact_texts"]) == (0, 1)
    assert printed["skipped_rows"] == {"no_text_field": 1}

    assert command(*call, "--languages", "en") == 0
    table = capsys.readouterr().out
    assert ["en", "2", "6", "1.50", "1.00"] in [line.split() for line in table.splitlines()]
    assert "1 of 2 texts decode to something else" in table


def test_wet_pages_count_under_their_files_name(base, tmp_path, capsys):
    head = "WARC/1.0\r\nWARC-Type: conversion\r\nWARC-Target-URI: https://t.test/{}\r\nContent-Length: 4"
    (tmp_path / "en.wet").write_text("".join(f"{head.format(n)}\r\n\r\nabab\r\n\r\n" for n in range(3)))

    assert command("eval", tmp_path / "en.wet", "--tokenizer", base, "--json") == 0
    languages = json.loads(capsys.readouterr().out)["tokenizers"][str(base)]["languages"]
    assert {name: counts["tokens"] for name, counts in languages.items()} == {"en": 3 * 2}


def test_a_run_extends_its_tokenizer_and_training_takes_old_and_new_shards(base, tmp_path, capsys):
    from crawlmill import TokenDataset

    source = write_jsonl(
        tmp_path / "a.jsonl",
        [f"{HINDI[0]} {words(n, 3)} {chr(0x4E00 + n) * 4} {chr(0x4E00 + n) * 4}" for n in range(12)],
    )
    old, new, extended = tmp_path / "old", tmp_path / "new", tmp_path / "extended"
    run(
        source,
        old,
        only=["extract"],
        set={"tokenize.tokenizer": str(base), "tokenize.validation_fraction": 0.3},
    )
    before = result_bytes(old)
    assert command("extend", old, "--base", base, "--out", old / "tokenizer") == 2
    assert command("extend", old, "--base", old / "tokenizer", "--out", extended) == 0
    run(source, new, only=["extract"], set={"tokenize.tokenizer": str(extended)})

    tokenizer = Tokenizer.load(new / "tokenizer")
    is_learned = {
        (row["split"], len(tokenizer.encode_prompt(row["text"][-5:])) == 1) for row in documents(old)
    }
    assert is_learned == {("train", True), ("validation", False)}
    assert has_fast_path(tokenizer) and result_bytes(old) == before
    assert {tokenizer.decode(row["input_ids"][:-1]) for row in token_rows(new)} <= {
        row["text"] for row in documents(old)
    }
    for folder in (old, new):
        assert next(iter(TokenDataset(folder, 8, tokenizer=new / "tokenizer")))


@pytest.mark.parametrize(
    ("call", "code", "message"),
    [
        ("train missing.txt --out out", 2, "does not exist"),
        ("train missing.jsonl --out out", 2, "does not exist"),
        ("train empty.txt --out out", 2, "hold no text"),
        ("train legacy.txt --out out", 2, "not UTF-8"),
        ("train a.jsonl --text-field body --out out", 2, "--text-field NAME"),
        ("train a.jsonl --languages hi --out out", 2, "The inputs have: a."),
        ("train a.jsonl --vocab-size 100 --out out", 2, "--vocab-size must be from 512"),
        ("train a.jsonl --out .", 2, "did not write"),
        ("train a.jsonl --out a.jsonl", 2, "is a file"),
        ("train a.jsonl --out memory://out", 2, "on this machine"),
        ("extend a.jsonl --base base --add 0 --out out", 2, "--add must be from 1"),
        ("extend a.jsonl --base a.jsonl --out out", 2, "is not a Hugging Face tokenizer.json"),
        ("eval a.jsonl --tokenizer ./no/such/folder", 2, "there is no tokenizer"),
    ],
)
def test_a_mistake_is_explained_and_writes_nothing(call, code, message, base, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    write_jsonl(tmp_path / "a.jsonl", HINDI)
    (tmp_path / "empty.txt").write_text("\n")
    (tmp_path / "legacy.txt").write_text("Grüße", "cp1252")

    assert command(*call.split()) == code
    assert message in capsys.readouterr().err
    assert not (tmp_path / "out").exists()
