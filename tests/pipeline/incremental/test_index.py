import json
import shutil

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xxhash

from core.errors import RunError, UsageError
from core.storage import locate
from crawlmill.cli import main
from dashboard.curation_run import CurationRun
from dashboard.views import pages
from dashboard.views.yields import Slice
from pipeline.incremental import segments, stage
from pipeline.incremental.stage import IncrementalDedup, IncrementalSettings
from pipeline.ledger.finish import up_to_date
from pipeline.steps import filtering
from tests.runs import Recorder, documents, ledger, prepare, result_bytes, run, words, write_jsonl
from tests.warcs import write_mirror

PLAIN = {"only": "minhash,gopher", "skip": "tokenize", "set": {"gopher.min_stop_words": 0}}
TOO_SHORT = "far too short"


def row(url, text):
    return {"url": f"https://t.test/{url}", "text": text}


def curate(folder, name, rows, **options):
    """Every input has one name, so ids of different runs collide."""
    source = folder / f"in-{name}/a.jsonl"
    source.exists() or write_jsonl(source, rows)
    return run(source, folder / name, **{"index": folder / "index", **PLAIN, **options})


def fates(out):
    return {r["url"].rpartition("/")[2]: (r["reason"], r["twin"], r["twin_run"]) for r in ledger(out)}


FIRST = [
    row("same", words(1, 200)),
    row("near", words(2, 200)),
    row("page", words(3, 200)),
    row("x", TOO_SHORT),
]
SECOND = [
    row("new", words(4, 200)),
    row("page", words(5, 200)),
    row("copy", words(1, 200)),
    row("edit", words(2, 200) + " and more"),
    row("x", words(6, 200)),  # the first run dropped its capture of this URL
]


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    folder = tmp_path_factory.mktemp("series")
    curate(folder, "first", FIRST)
    curate(folder, "second", SECOND)
    return folder


def test_each_kind_of_twin_is_named_with_its_run(made):
    ids = {r["url"].rpartition("/")[2]: r["id"] for r in ledger(made / "first")}
    first = str(made / "first")
    assert fates(made / "second") == {
        "new": (None, None, None),
        "page": ("seen_url", ids["page"], first),
        "copy": ("seen_text", ids["same"], first),
        "edit": ("seen_near_duplicate", ids["near"], first),
        "x": (None, None, None),
    }
    assert "twin_run" not in documents(made / "second")[0]


def test_why_and_the_dashboard_do_not_mistake_an_own_document_for_the_twin(made, capsys):
    assert main(["why", str(made / "second"), "https://t.test/copy"]) == 0
    printed = capsys.readouterr().out
    assert f"https://t.test/same, kept by the run in {made / 'first'}" in printed and "/new" not in printed
    shown = CurationRun("second", locate(made / "second"))
    found = pages.search(shown, "https://t.test/copy")["documents"]
    sampled = pages.samples(shown, "incremental_dedup", "seen_text", Slice())["documents"]
    for [document] in (found, sampled):
        assert document["twin"] is None and document["twin_elsewhere"]["run"] == str(made / "first")


def test_a_segment_has_the_keys_of_kept_documents_only(made):
    for record in made.glob("index/segments/*/segment.json"):
        docs = pq.read_table(list(record.parent.glob("keys-*")))["doc"].to_pylist()
        kept = [0, 1, 2] if json.loads(record.read_text())["run"].endswith("first") else [0, 4]
        assert sorted(docs) == sorted(kept * (14 + 2))


def test_another_dataset_is_consulted_without_its_text_and_left_alone(made, tmp_path):
    shutil.copytree(made / "index", tmp_path / "theirs")
    before = {path: path.read_bytes() for path in tmp_path.glob("theirs/**/*.*")}
    changes = PLAIN["set"] | {"incremental_dedup.match": "URL"}
    curate(
        tmp_path,
        "own",
        [*FIRST[:2], row("z", words(3, 200))],
        index=None,
        against=tmp_path / "theirs",
        set=changes,
    )
    assert [reason for reason, _, _ in fates(tmp_path / "own").values()] == ["seen_url", "seen_url", None]
    assert before == {path: path.read_bytes() for path in tmp_path.glob("theirs/**/*.*")}


def test_a_rerun_keeps_its_pins_and_replaces_its_own_segment(tmp_path):
    curate(tmp_path, "first", FIRST)
    curate(tmp_path, "second", [*SECOND, row("y", words(7, 60))])
    source = tmp_path / "in-first/a.jsonl"
    assert prepare(source, tmp_path / "first", index=tmp_path / "index", **PLAIN).finished_report()

    shutil.rmtree(tmp_path / "first/work")
    (tmp_path / "first").rename(tmp_path / "moved")
    lenient = PLAIN | {"set": PLAIN["set"] | {"gopher.min_words": 1}}
    report = run(source, tmp_path / "moved", index=tmp_path / "index", **lenient)
    assert report.documents == 4 and report.segments_consulted == 0  # though the second run kept /x
    third = curate(tmp_path, "third", [row("a", TOO_SHORT), row("b", words(7, 60))])
    assert third.segments_consulted == 2
    assert [fate[2] for fate in fates(tmp_path / "third").values()] == [
        str(tmp_path / n) for n in ("moved", "second")
    ]


def test_rerunning_a_series_in_order_equals_making_it_afresh(tmp_path):
    lenient = PLAIN["set"] | {"gopher.min_words": 1}
    for folder, settings in (("again", PLAIN["set"]), ("again", lenient), ("fresh", lenient)):
        curate(tmp_path / folder, "first", FIRST, set=settings)
        curate(tmp_path / folder, "second", [*SECOND, row("y", TOO_SHORT)], set=settings)
    again, fresh = (
        {url: fate[:2] for url, fate in fates(tmp_path / f"{n}/second").items()} for n in ("again", "fresh")
    )
    assert again == fresh and fresh["y"][0] == "seen_text"

    pointers = {json.loads(path.read_text())["run"]: path for path in tmp_path.glob("fresh/index/runs/*")}
    pointers[str(tmp_path / "fresh/first")].unlink()
    assert curate(tmp_path / "fresh", "second", [], set=lenient).documents == 6


def test_a_resume_keeps_the_segment_that_it_began_with(tmp_path):
    def stopping(phase, tasks, finished):
        raise KeyboardInterrupt

    curate(tmp_path, "first", FIRST)
    with pytest.raises(KeyboardInterrupt):
        curate(tmp_path, "second", SECOND, executor=stopping)
    assert curate(tmp_path, "first", FIRST, set={"gopher.min_words": 999}).documents == 0
    assert curate(tmp_path, "second", SECOND).documents == 2


def test_a_deleted_moved_or_copied_folder_is_not_taken_for_another_run(tmp_path):
    options = {"index": tmp_path / "in/index", **PLAIN}  # among the inputs, too
    write_jsonl(tmp_path / "in/a.jsonl", FIRST)
    for spelled in ("in", "in/"):
        shutil.rmtree(tmp_path / "now", ignore_errors=True)
        assert run(f"{tmp_path}/{spelled}", tmp_path / "now", **options).documents == 3

    (tmp_path / "now").rename(tmp_path / "monday")
    later = write_jsonl(tmp_path / "later.jsonl", SECOND)
    with pytest.raises(UsageError, match="a run on other inputs that was in"):
        run(later, tmp_path / "now", **options)
    assert up_to_date(prepare(tmp_path / "in", tmp_path / "monday", **options))  # which tells the index
    assert prepare(later, tmp_path / "now", **options).index.segments
    shutil.copytree(tmp_path / "monday", tmp_path / "copy")
    assert run(later, tmp_path / "copy", **options).documents == 2
    assert len(list(tmp_path.glob("in/index/runs/*"))) == 2


def test_a_run_that_keeps_nothing_fixes_no_tokenizer_and_another_size_is_refused(tmp_path):
    curate(tmp_path, "first", FIRST, skip=(), set={"gopher.min_words": 999})
    assert not (tmp_path / "index/tokenizer.json").exists()
    assert curate(
        tmp_path, "first", FIRST, skip=(), set=PLAIN["set"] | {"tokenize.vocab_size": 600}
    ).train.tokens
    with pytest.raises(UsageError, match="vocab_size=600"):
        curate(tmp_path, "second", SECOND, skip=())


def test_a_run_that_is_stopped_adds_nothing(tmp_path):
    def stopping(phase, tasks, finished):
        Recorder()(phase, tasks, finished)
        if phase.title == "segment":
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        curate(tmp_path, "first", FIRST, executor=stopping)
    assert curate(tmp_path, "other", FIRST[:1]).documents == 1
    assert curate(tmp_path, "first", FIRST).documents == 3


def test_many_files_partitions_and_row_groups_give_the_set_difference(tmp_path, monkeypatch):
    monkeypatch.setattr(segments, "KEYS_IN_A_FILE", 500)
    monkeypatch.setattr(segments, "KEYS_IN_A_GROUP", 64)
    monkeypatch.setattr(stage, "SEGMENT_FILES_IN_A_TASK", 3)
    monkeypatch.setattr(filtering, "DECISION_PARTITION_BYTES", 2000)
    seen = {}
    for name, seeds in (("a", range(0, 200, 2)), ("b", range(0, 200, 3)), ("c", range(200))):
        for file in range(3):
            write_jsonl(
                tmp_path / f"{name}/{file}.jsonl", [row(f"{name}{n}", words(n, 20)) for n in seeds[file::3]]
            )
        run(
            tmp_path / name,
            tmp_path / f"out-{name}",
            only="extract",
            skip="tokenize",
            index=tmp_path / "index",
        )
        rows = {int(r["url"].rpartition("/")[2][1:]): r for r in ledger(tmp_path / f"out-{name}")}
        assert {n: r["twin"] for n, r in rows.items() if r["reason"]} == {
            n: seen[n] for n in seeds if n in seen
        }
        seen = {n: r["id"] for n, r in rows.items()} | seen
    assert len(list(tmp_path.glob("index/segments/*/keys-*"))) > 6


def test_boilerplate_is_counted_over_seen_pages_too(tmp_path):
    site = [row(n, f"{words(n, 200)}\nAccept all cookies") for n in range(9)]
    curate(tmp_path, "first", site[:8], only="line_dedup", set={})
    curate(tmp_path, "second", site, only="line_dedup", set={})
    assert [document["text"] for document in documents(tmp_path / "second")] == [words(8, 200)]


def test_the_tokenizer_stays_fixed_and_the_second_snapshot_raises_no_alarm(tmp_path):
    options = {"mirror": tmp_path / "mirror", "only": "minhash", "index": tmp_path / "index"}
    options["set"] = {"tokenize.vocab_size": 600}
    reports = []
    for snapshot, seeds in (("CC-MAIN-2026-01", range(100)), ("CC-MAIN-2026-05", range(30, 130))):
        write_mirror(
            options["mirror"], [[(f"https://t.test/{n}", f"<p>{words(n, 60)}</p>") for n in seeds]], snapshot
        )
        reports.append(run(snapshot, tmp_path / snapshot, **options))
        assert prepare(snapshot, tmp_path / snapshot, **options).finished_report()
    assert [report.documents for report in reports] == [100, 30]
    assert reports[0].tokenizer == reports[1].tokenizer and not reports[1].alarms

    alone = run("latest", tmp_path / "alone/out", **options | {"index": None})
    assert alone.documents == 100 and alone.tokenizer.fingerprint != reports[0].tokenizer.fingerprint
    with pytest.raises(UsageError, match="the earlier runs used the tokenizer"):
        run(
            "latest",
            tmp_path / "x",
            **options | {"set": {"tokenize.tokenizer": str(tmp_path / "alone/out/tokenizer")}},
        )


def test_a_damaged_segment_is_named_and_its_run_mends_it(tmp_path):
    curate(tmp_path, "first", FIRST)
    expected = result_bytes(tmp_path / "first")
    [keys] = tmp_path.glob("index/segments/*/keys-*")
    whole = keys.read_bytes()
    keys.write_bytes(whole[:-9])
    with pytest.raises(RunError, match=rf"damaged.*{keys.name} is missing or cut"):
        curate(tmp_path, "second", SECOND)
    assert not prepare(
        tmp_path / "in-first/a.jsonl", tmp_path / "first", index=tmp_path / "index", **PLAIN
    ).finished_report()
    curate(tmp_path, "first", FIRST)
    assert keys.read_bytes() == whole and result_bytes(tmp_path / "first") == expected
    keys.write_bytes(whole[:99] + bytes([whole[99] ^ 1]) + whole[100:])
    with pytest.raises(RunError, match="index is damaged"):
        curate(tmp_path, "second", SECOND)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--against nowhere", "not a dedup index"),
        ("--index in", "not a dedup index"),
        ("--index in/a.jsonl", "is a file"),
        ("--index out/index", "inside --out"),
        ("--index newer", "newer crawlmill"),
        ("--index i --skip incremental_dedup", "Do not skip"),
        ("--recipe r.yaml", "needs --index"),
        ("--index i --set incremental_dedup.match=[simhash]", "'exact', 'minhash' or 'url'"),
    ],
)
def test_a_mistake_exits_with_2(tmp_path, monkeypatch, capsys, flags, message):
    monkeypatch.chdir(tmp_path)
    write_jsonl(tmp_path / "in/a.jsonl", ["text"])
    write_jsonl(tmp_path / "newer/index.json", [{"format_version": 2}])
    (tmp_path / "r.yaml").write_text("stages: [incremental_dedup]")
    assert main(["run", "in", "--out", "out", "--offline", *flags.split()]) == 2
    assert message in capsys.readouterr().err


def test_the_keys_of_format_1_stay_as_they_are():
    """Stored segments can only meet keys that are made the same way."""

    def splitmix(value, salt):
        mask = (1 << 64) - 1
        value = (value + (salt + 1) * 0x9E3779B97F4A7C15) & mask
        value = (value ^ value >> 30) * 0xBF58476D1CE4E5B9 & mask
        value = (value ^ value >> 27) * 0x94D049BB133111EB & mask
        return value ^ value >> 31

    text = "Grüße, 世界! The quick brown fox jumps over 13 lazy dogs."
    batch = pa.record_batch({"doc": [0], "text": [text], "url": ["HTTPS://T.test/Path?q"]})
    exact, *bands, url = IncrementalDedup(IncrementalSettings()).keys(batch)["key"].to_pylist()
    assert exact == splitmix(xxhash.xxh3_64_intdigest(text.encode()), 1001)
    assert url == splitmix(xxhash.xxh3_64_intdigest(b"t.test/Path?q"), 1002)
    assert (len(bands), bands[0], bands[-1]) == (
        14,
        0xB718CD43FADB11A2,
        0x2D9B9C900373F278,
    )  # as first stored
