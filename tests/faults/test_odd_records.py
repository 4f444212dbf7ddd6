"""Known faults that one record or file causes. docs/known-faults.md lists these tests and the others."""

import json
import math
import textwrap
from contextlib import closing
from pathlib import Path

import pytest
import tiktoken
import tokenizers

from core.errors import RunError
from pipeline.decontamination.stage import ITEMS
from pipeline.export.write import write_export
from pipeline.extraction.stage import Extract
from pipeline.filters.pii import Pii
from pipeline.mixing.tokenizing import PackedTokenizer
from pipeline.recipes.catalog import STAGES
from pipeline.tasks.isolation import Sandboxed
from tests.classifiers.samples import GERMAN
from tests.faults import aborting
from tests.faults.later import mixed
from tests.runs import documents, ledger, run, token_rows, words, write_jsonl
from tests.warcs import Fault, members, response, serve, write_mirror, write_warc

PLAIN = {"only": "extract", "skip": "tokenize"}
SMALL = {"tokenize.vocab_size": 512, "tokenize.validation_fraction": 0}


def pages(seed, count=10):
    return [(f"https://t.test/{seed}/{n}", f"<p>{words(f'{seed}-{n}', 30)}</p>") for n in range(count)]


def reasons(out):
    return [row["reason"] for row in ledger(out)]


@pytest.mark.parametrize("fault", [Fault(503), Fault(body=b"<Error><Code>SlowDown</Code></Error>")])
def test_an_error_page_is_never_taken_for_a_file(tmp_path, fault):
    write_mirror(tmp_path / "mirror", [pages(0), pages(1)])
    out, settings = tmp_path / "out", {"read.retries": 2, "read.backoff_seconds": 0.001}
    with serve(tmp_path / "mirror", {"00001.warc.gz": [fault] * 3 if fault.status else [fault]}) as server:
        with pytest.raises(RunError, match=r"(?s)1 of 2 files failed.*00001\.warc\.gz"):
            run("latest", out, mirror=server.url, set=settings, **PLAIN)
        assert not (out / "manifest.json").exists()
        assert run("latest", out, mirror=server.url, set=settings, **PLAIN).documents == 20
        assert len(server.gets("00000.warc.gz")) == 1


def test_a_damaged_record_is_counted_in_the_run(tmp_path):
    records = members([response(*page) for page in pages(0)])
    records[3] = records[3][:100] + bytes(20) + records[3][120:]
    (tmp_path / "a.warc.gz").write_bytes(b"".join(records))
    run(tmp_path / "a.warc.gz", tmp_path / "out", **PLAIN)
    assert reasons(tmp_path / "out") == [None] * 3 + ["damaged_record"] + [None] * 6


def test_half_a_character_and_a_control_token_stay_text_through_a_mix_and_an_export(tmp_path):
    row = {"text": "a \ud83d b <|end_of_text|> c", "url": "https://t.test/\ud83d", "id": "\ud83d"}
    run(write_jsonl(tmp_path / "a.jsonl", [row]), tmp_path / "out", only="minhash,line_dedup,pii", set=SMALL)
    write_export(str(tmp_path / "out"), "jsonl", str(tmp_path / "export"), print)
    exported = json.loads((tmp_path / "export/train-00000.jsonl").read_bytes())
    assert (exported["text"], exported["url"]) == ("a \ufffd b <|end_of_text|> c", "https://t.test/\ufffd")

    tokenizer = tokenizers.Tokenizer.from_file(str(tmp_path / "out/tokenizer/tokenizer.json"))
    for folder in (tmp_path / "out", mixed(tmp_path / "out", tmp_path / "mix")):
        [ids] = [row["input_ids"] for row in token_rows(folder)]
        assert ids.index(tokenizer.token_to_id("<|end_of_text|>")) == len(ids) - 1
        assert tokenizer.decode(ids[:-1]) == exported["text"]


def test_a_page_is_labelled_by_its_whole_decoded_text(tmp_path):
    chinese = "朱镕基在上海工作多年，后来到北京任职。他在任期内推动了许多经济方面的改革。"
    gbk = f"<meta charset=gb2312><script>{'var a = 1; ' * 2000}</script><p>{chinese}".encode("gbk")
    german = "\n".join(["A short history of the old mill", *[GERMAN] * 5])
    inputs = [
        write_warc(
            tmp_path / "a.warc", [response("https://t.test/", gbk, http={"Content-Type": "text/html"})]
        ),
        write_jsonl(tmp_path / "b.jsonl", [german]),
    ]
    run(inputs, tmp_path / "out", only="language", skip="tokenize", set={"language.model": "py3langid"})
    assert {row["language"]: row["text"] for row in documents(tmp_path / "out")} == {
        "zh": chinese,
        "de": german,
    }


def test_an_extractor_that_aborts_loses_only_that_page(tmp_path, monkeypatch):
    def in_a_child(phase, tasks, finished):
        for task in tasks:
            with closing(Sandboxed(600)) as guard:
                finished(task, *phase.steps(task, guard, fetch=False))

    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parents[2]))
    monkeypatch.setattr(Extract, "apply", staticmethod(aborting.extract))
    source = write_warc(tmp_path / "a.warc", [*pages(0, 1), ("https://t.test/", "<p>A<svg><template>")])
    run(source, tmp_path / "out", executor=in_a_child, **PLAIN)
    assert [(row["reason"], row["error"]) for row in ledger(tmp_path / "out")] == [
        (None, None),
        ("stage_crashed", "SIGABRT"),
    ]


@pytest.mark.parametrize(("owner", "method"), [(Pii, "apply"), (PackedTokenizer, "encode")])
def test_a_rust_panic_costs_one_document(tmp_path, monkeypatch, owner, method):
    only_a = tiktoken.Encoding("a", pat_str=".", mergeable_ranks={b"a": 0}, special_tokens={})
    real = getattr(owner, method)

    def panicking(self, batch):
        if "b" in batch["text"].to_pylist():
            only_a.encode_ordinary("b")
        return real(self, batch)

    monkeypatch.setattr(owner, method, panicking)
    run(write_jsonl(tmp_path / "a.jsonl", list("abc")), tmp_path / "out", only="pii", set=SMALL)
    assert reasons(tmp_path / "out") == [None, "stage_error", None]
    assert "panic" in ledger(tmp_path / "out")[1]["error"]


ODD = ["", "   ", "...", "Home\nAbout", "😀 " * 100 + "word", "^" * 10**6, "a" * 10**5]
NEEDS = {"language": {"model": "py3langid"}, "decontaminate": {"benchmarks": "quiz.jsonl"}}
NEVER_ALONE = {"extract", "top_fraction", "semantic_dedup"}  # one always runs, and the others need a model


@pytest.mark.parametrize("name", sorted(STAGES.keys() - NEVER_ALONE))
def test_each_stage_alone_judges_empty_texts_and_long_runs(tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    write_jsonl(tmp_path / "quiz.jsonl", [{"question": words(0, 20)}])
    (tmp_path / "own.yaml").write_text(json.dumps({"stages": [{name: NEEDS.get(name, {})}]}))
    index = {"index": "index"} if name == "incremental_dedup" else {}
    run(write_jsonl(tmp_path / "a.jsonl", ODD), "out", "own.yaml", skip="tokenize", **index)
    rows = ledger(tmp_path / "out")
    assert [row["error"] for row in rows] == [None] * len(ODD)
    assert all(math.isfinite(value) for row in rows for value in row.values() if isinstance(value, float))
    assert all(row["text"].strip() for row in documents(tmp_path / "out"))
    assert len(documents(tmp_path / "out")) == reasons(tmp_path / "out").count(None)


def test_only_the_visitors_address_is_masked_and_counted(tmp_path):
    text = "We run version 2.14.1.0, and v3.1.4.2 before it. A visitor came from {} today."
    source = write_jsonl(tmp_path / "a.jsonl", [text.format("93.184.216.34")])
    run(source, tmp_path / "out", only="pii", skip="tokenize")
    [row] = documents(tmp_path / "out")
    assert row["text"] == text.format("192.0.2.1")
    assert [count for name, count in row.items() if name.startswith("pii_") and count] == [1]


def test_a_wrapped_or_buried_item_is_named_and_a_shared_letter_is_not(tmp_path):
    item = words(0, 40)
    quiz = write_jsonl(tmp_path / "quiz.jsonl", [{"question": f"{item}\nA.\nyes\nB.\nno"}])
    texts = [textwrap.fill(item, 8 * 7), f"{words(1, 180)} {item} {words(2, 180)}", f"{words(3, 50)}\nA.\n"]
    options = {"only": "decontaminate", "skip": "tokenize", "set": {"decontaminate.benchmarks": str(quiz)}}
    run(write_jsonl(tmp_path / "a.jsonl", texts), tmp_path / "out", **options)
    found = [(bool(row["reason"]), row[ITEMS] or None) for row in ledger(tmp_path / "out")]
    assert found == [(True, ["quiz.jsonl#1"])] * 2 + [(False, None)]
