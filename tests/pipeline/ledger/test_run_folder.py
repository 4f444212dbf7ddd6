import hashlib
import json
from collections import Counter

import pyarrow.parquet as pq
import pytest

from core import storage
from core.errors import RunError
from core.formats.report import Report
from pipeline.ledger.explain import explain
from tests.runs import documents, ledger, result_bytes, run, shards, token_rows, write_jsonl
from tests.support import shared

SAMPLE = {"language.model": "py3langid"}


def test_the_report_is_the_ledger_summed_up(sample_run):
    report, rows = json.loads((sample_run / "report.json").read_text()), ledger(sample_run)
    drops = Counter((row["stage"], row["reason"]) for row in rows if row["reason"])
    listed = {
        (s["name"], r["name"]): r["dropped"] for s in report["stages"] for r in s["reasons"] if r["dropped"]
    }
    assert listed == drops
    entering = len(rows)
    for stage in report["stages"]:
        assert stage["in"] == entering == stage["kept"] + stage["dropped"]
        entering = stage["kept"]
    kept = [row["id"] for row in rows if row["stage"] is None]
    assert kept == [row["id"] for row in documents(sample_run)]
    assert entering == len(kept) == report["documents"]
    assert len({row["id"] for row in rows}) == len(rows)


def test_every_stage_has_something_to_do_in_the_sample(sample_run):
    report = Report.load(storage.locate(sample_run))
    assert [stage.name for stage in report.stages if not stage.dropped] == [
        "domain",
        "pii",
        "mix",
        "tokenize",
    ]
    for row in ledger(sample_run):
        site, folder = row["url"].split("/")[2:4]
        if site in ("dropped.test", "roster.test") and folder not in ("twins", "robots.txt"):
            assert row["stage"] == folder
    assert set(report.domains) == {"general", "math", "code"}
    assert set(report.languages) == {"en", "de", "zh"}
    assert sum(group.documents_left_out for group in report.mix) > 0
    assert report.validation.documents > 0
    text = "\n".join(row["text"] for row in documents(sample_run))
    assert "example.com" in text
    assert "@almanac.test" not in text and "newsletter" not in text
    assert "\n    with open(path) as " in text


def test_the_manifest_lists_every_result_with_its_checksum(sample_run):
    files = json.loads((sample_run / "manifest.json").read_text())["files"]
    found = result_bytes(sample_run) | {
        n: (sample_run / n).read_bytes() for n in ("README.md", "report.json", "recipe.yaml")
    }
    expected = {path: (len(content), hashlib.sha256(content).hexdigest()) for path, content in found.items()}
    assert {file["path"]: (file["size"], file["sha256"]) for file in files} == expected


@pytest.mark.parametrize("texts", [[], ["too short", "..."]])
def test_a_run_that_keeps_nothing_writes_the_usual_schemas(sample_run, tmp_path, texts):
    report = run(write_jsonl(tmp_path / "a.jsonl", texts), tmp_path / "out", set=SAMPLE)
    assert (report.records, report.documents, report.train.tokens) == (len(texts), 0, 0)
    for name in ("documents/part-00000.parquet", "ledger/part-00000.parquet"):
        assert pq.read_schema(tmp_path / "out" / name) == pq.read_schema(sample_run / name)
    for split in ("tokens", "validation"):
        assert [(len(shard), shard.schema) for shard in shards(tmp_path / "out", split)] == [
            (0, shards(sample_run)[0].schema)
        ]


def test_a_run_folder_may_be_a_uri(sample_mirror, sample_run, tmp_path):
    root = storage.locate(f"memory://{tmp_path.name}")
    run("latest", str(root), mirror=sample_mirror, set=SAMPLE)
    expected = result_bytes(sample_run)
    assert {path: (root / path).read_bytes() for path in expected} == expected
    assert "lorem_ipsum" in explain(root, "dropped.test/c4/placeholder")[0]


def test_the_real_warc_files_run_together(tmp_path):
    report = run(shared("data/warc"), tmp_path, set=SAMPLE | {"tokenize.vocab_size": 1000})
    rows = Counter(row["source"] for row in ledger(tmp_path))
    assert (report.files, report.failed_files) == (12, [])
    published = {
        "aut-example.warc.gz": 299,
        "CC-MAIN-2016-50-excerpt.warc.wet.gz": 25,
        "dolma-wget-0000.warc.gz": 22,
    }
    assert {name: rows[name] for name in published} == published
    assert not [row for row in ledger(tmp_path) if row["error"]]
    assert token_rows(tmp_path)


def test_why_gives_the_measure_the_threshold_and_the_twin(sample_run):
    root = storage.locate(sample_run)
    [stub] = [row for row in ledger(sample_run) if row["url"].endswith("gopher/stub")]
    [answer] = explain(root, "Dropped.test/gopher/stub/")
    assert "dropped by gopher: gopher_short_doc" in answer
    assert f"is {stub['gopher_words']}, and < 50 is dropped" in answer and "--set gopher.min_words=" in answer
    assert explain(root, stub["id"]) == [answer]

    older, newer = sorted(explain(root, "https://almanac.test/story/0"))
    assert "older_capture" in older and "https://almanac.test/story/0 (kept)" in older
    assert "\n  kept" in newer
    with pytest.raises(RunError, match="not in the ledger"):
        explain(root, "https://nowhere.test/' OR 1=1 --")


def test_a_hostile_url_or_file_name_stays_text(tmp_path):
    url = "https://t.test/\x1b[2J"
    source = write_jsonl(tmp_path / "<img src=x>|[a](b).jsonl", [{"url": url, "text": "hello"}])
    run(source, tmp_path / "out", only=[], skip="tokenize")
    assert explain(storage.locate(tmp_path / "out"), url)[0].startswith("https://t.test/\\x1b[2J\n  kept")
    assert r"\<img src=x\>\|\[a\](b)" in (tmp_path / "out/README.md").read_text()


def test_the_card_says_what_was_masked(tmp_path):
    source = write_jsonl(tmp_path / "a.jsonl", ["hello"])
    run(source, tmp_path / "out", only="pii", skip="tokenize", set={"pii.emails": False})
    assert (
        "Masked: ip_addresses, phone_numbers, card_numbers, account_numbers, secret_keys."
        in (tmp_path / "out/README.md").read_text()
    )
