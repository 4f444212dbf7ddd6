"""Run folders and indexes of every released version open. The facts come from the pages beside them."""

import json
from pathlib import Path

import pytest
import tokenizers

import crawlmill
from crawlmill.cli import main
from flows.request import Call, Request
from tests.dashboard.serving import ask, client_of
from tests.releases.write_fixture import curate_here
from tests.runs import documents, ledger, run, token_rows, words, write_jsonl

each_run = pytest.mark.each_version_of("run")


def rows(*paths):
    return [json.loads(line) for path in paths for line in Path(path).read_text().splitlines()]


def kept_texts():
    """One of the twins, and all of kept.test."""
    return sorted({row["text"] for row in rows("pages.jsonl") if row["url"][8:13] in ("kept.", "twins")})


def printed(capsys, line):
    assert main(line.split()) == 0
    return capsys.readouterr().out


def decoded(folder, ids):
    return tokenizers.Tokenizer.from_file(f"{folder}/tokenizer/tokenizer.json").decode(ids)


@each_run
def test_report_and_why(stored, capsys):
    assert "Kept 25 of 32 records" in printed(capsys, "report run")
    stages = json.loads(printed(capsys, "report run --json --html page.html"))["stages"]
    dropped = {stage["name"]: stage["dropped"] for stage in stages if stage["dropped"]}
    assert dropped == {"minhash": 1, "gopher": 3, "decontaminate": 1, "takedown": 2}
    assert "gopher" in Path("page.html").read_text()

    for page, fate in {
        "kept.test/3": "  kept\n",
        "short.test/1": "gopher_short_doc",
        "twins.test/1": "https://twins.test/0 (kept)",
        "benchmark.test/0": "quiz.jsonl item 1",
        "withdrawn.test/1": "dropped by takedown",
    }.items():
        assert fate in printed(capsys, f"why run https://{page}")


@each_run
def test_the_dashboards_views(stored):
    client, short = client_of(stored / "run"), [r for r in rows("pages.jsonl") if "short" in r["url"]]
    [entry] = ask(client, "runs")["runs"]
    assert (entry["state"], entry["records"], entry["documents"]) == ("finished", 32, 25)
    assert ask(client, "yield", run="run", site="kept.test")["kept"]["documents"] == 24
    shown = ask(client, "samples", run="run", stage="gopher", reason="gopher_short_doc")["documents"]
    assert {page["url"]: page["text"] for page in shown} == {row["url"]: row["text"] for row in short}
    assert len(ask(client, "search", run="run", q="short.test")["site"]["pages"]) == 3
    outcome = ask(client, "what-if", run="run", setting="gopher.min_words", threshold=1000)["outcome"]
    assert outcome["documents"] == 0
    assert ask(client, "monitoring")["runs"][0]["yields"]["minhash"] == 31 / 32
    assert ask(client, "lines", run="run")["lines"] == []
    assert 'stage="gopher"' in client.get("/metrics").text


@each_run
def test_export(stored):
    for kind in ("jsonl", "hf", "megatron"):
        assert main(["export", "run", "--format", kind, "--out", kind]) == 0
    assert sorted(row["text"] for row in rows(*Path("jsonl").glob("*.jsonl"))) == kept_texts()
    tokens = sum(len(row["input_ids"]) for row in token_rows(stored / "run"))
    assert Path("megatron/train.bin").stat().st_size == 2 * tokens


@each_run
def test_mix(stored):
    curate_here(Request.check_mix(Call(["run"], "mixed", offline=True, workers=1)))
    shards = token_rows(stored / "mixed") + token_rows(stored / "mixed", "validation")
    assert sorted(decoded("run", row["input_ids"]) for row in shards) == kept_texts()


@each_run
def test_token_dataset(stored):
    texts = []
    for split in ("train", "validation"):
        length = crawlmill.TokenDataset("run", split=split).tokens
        batch = next(iter(crawlmill.TokenDataset("run", length, split=split)))
        starts = (batch["position_ids"][0] == 0).nonzero()[1:, 0]
        texts += [decoded("run", ids.tolist()) for ids in batch["input_ids"][0].tensor_split(starts)]
    assert sorted(texts) == kept_texts()


@each_run
def test_a_search_a_takedown_and_a_rerun_from_the_stored_recipe(stored, capsys):
    assert printed(capsys, "contamination run --benchmark quiz.jsonl").count("0 of 1 items found") == 3
    Path("list.txt").write_text("twins.test\n")
    assert "24 document(s) remain" in printed(capsys, "takedown run --list list.txt")

    run("pages.jsonl", "run", recipe="run/recipe.yaml")
    assert {row["url"] for row in documents(stored / "run")} == {f"https://kept.test/{n}" for n in range(24)}


@pytest.mark.each_version_of("index")
def test_a_new_run_is_deduplicated_against_the_index(stored):
    old = rows("pages.jsonl")
    new = [old[0]["text"], f"{old[1]['text']} more", {**old[2], "text": words(98, 100)}, words(99, 100)]
    write_jsonl(stored / "new.jsonl", new)
    run("new.jsonl", "new", only="minhash", index="index", set={"tokenize.vocab_size": 512})

    fates = [row["reason"] for row in ledger(stored / "new")]
    assert fates == ["seen_text", "seen_near_duplicate", "seen_url", None]
    fixed = json.loads(Path("index/tokenizer.json").read_text())["info"]["fingerprint"]
    assert json.loads(Path("new/report.json").read_text())["tokenizer"]["fingerprint"] == fixed
