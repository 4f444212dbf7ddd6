import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from core import storage
from core.formats.ledger import Ledger
from pipeline.filters.pii import Pii, PiiSettings
from pipeline.insights import aggregates, build, index
from pipeline.insights.excerpts import excerpts, masked
from pipeline.ledger.explain import explain
from pipeline.steps import plan, reading
from tests.corpora import varied_pages
from tests.runs import Recorder, ledger, run, words, write_jsonl

OPTIONS = {"only": "line_dedup,minhash,gopher", "skip": "tokenize"}


def table(out, name):
    return pq.read_table(out / f"insights/{name}.parquet").to_pylist()


@pytest.fixture
def short_pages(tmp_path):
    """Each is too short, and has an email and an IP address."""
    return write_jsonl(
        tmp_path / "a.jsonl", [f"{words(n, 3)} jo{n}@mail.org at 8.8.4.4" for n in range(1000)]
    )


def test_the_sample_is_bounded_seeded_and_masked_even_without_the_pii_stage(short_pages, tmp_path):
    run(short_pages, tmp_path / "out", only="gopher", skip="tokenize")
    first, texts = table(tmp_path / "out", "samples"), table(tmp_path / "out", "excerpts")
    assert len(first) == 20 <= len(texts) < 100
    assert all("email@example.com" in row["text"] and "8.8.4.4" not in row["text"] for row in texts)

    recorder = Recorder()
    run(
        short_pages,
        tmp_path / "out",
        set={"monitor.seed": 1},
        executor=recorder,
        only="gopher",
        skip="tokenize",
    )
    assert len({row["id"] for row in first + table(tmp_path / "out", "samples")}) > 35
    assert recorder.phases == {"summary", "index", "merge", "sample", "insights"}


def test_no_samples_keeps_no_text(tmp_path):
    run(
        write_jsonl(tmp_path / "a.jsonl", varied_pages()),
        tmp_path / "out",
        set={"monitor.samples": 0},
        **OPTIONS,
    )
    assert [table(tmp_path / "out", name) for name in ("samples", "neighbours", "excerpts", "lines")] == [
        []
    ] * 4
    assert table(tmp_path / "out", "histograms")


def test_a_run_of_very_many_files_carries_few_excerpts_and_samples_those(short_pages, tmp_path, monkeypatch):
    monkeypatch.setattr(plan, "MANY_FILES", 1)
    run(short_pages, tmp_path / "out", only="gopher", skip="tokenize")
    [work] = (tmp_path / "out").glob("work/phases/read-*/*.arrows")
    assert 30 < 1000 - pa.ipc.open_stream(work.read_bytes()).read_all()["excerpt"].null_count < 100
    texts = [row["text"] for row in table(tmp_path / "out", "excerpts")]
    assert len(texts) >= 20 and all(texts)


@given(
    st.integers(1950, 2450),
    st.sampled_from(["中", "a b ", "longer.than.its.stand.in@mail.org, "]),
    st.sampled_from(["jo.doe@mail.example.org", "93.184.216.34", "2a00:1450:4001::200e"]),
)
def test_a_cut_leaves_no_part_of_an_address(position, filler, address):
    whole = f"{(filler * 3000)[:position]}，{address}，{'中' * 500}"
    [text] = masked(excerpts(pa.array([whole])), Pii(PiiSettings())).to_pylist()
    assert 900 < len(text) <= 2000 and address[:2] not in text


@pytest.fixture
def in_small_pieces(monkeypatch):
    def shrink():
        monkeypatch.setattr(reading, "BATCH_RECORDS", 16)
        monkeypatch.setattr(reading, "PART_RECORDS", 16)
        monkeypatch.setattr(build, "SUMMED_AT_ONCE", 30)
        monkeypatch.setattr(build, "MERGED_AT_ONCE", 3)
        monkeypatch.setattr(build, "INDEX_PARTITION_BYTES", 8000)
        monkeypatch.setattr(build, "EXCERPTS_IN_A_GROUP", 5)
        monkeypatch.setattr(index, "ROWS_IN_A_GROUP", 7)

    return shrink


def test_many_parts_and_partitions_give_the_tables_of_one(tmp_path, in_small_pieces, monkeypatch):
    monkeypatch.setattr(aggregates, "SITES_LISTED", 2)
    source = write_jsonl(tmp_path / "a.jsonl", varied_pages())
    run(source, tmp_path / "one", **OPTIONS)
    in_small_pieces()
    run(source, tmp_path / "many", **OPTIONS)
    for name in ("funnel", "sites", "histograms", "neighbours", "samples", "lines", "excerpts"):
        assert table(tmp_path / "many", name) == table(tmp_path / "one", name)
    assert {row["site"] for row in table(tmp_path / "many", "sites")} == {"site0.test", "site1.test"}

    found = Ledger(storage.locate(tmp_path / "many"))
    assert len(list((tmp_path / "many").glob("index/pages-*"))) > 3
    for row in ledger(tmp_path / "many")[::5]:
        assert found.find(row["url"], 5) == found.find(row["id"], 5) == [row]


def test_why_needs_only_the_files_that_can_hold_the_url(tmp_path, in_small_pieces):
    in_small_pieces()
    out = tmp_path / "out"
    run(write_jsonl(tmp_path / "a.jsonl", varied_pages()), out, only="gopher", skip="tokenize")
    url = varied_pages()[100]["url"]
    answer = explain(storage.locate(out), url)
    files = [*out.glob("ledger/*"), *out.glob("index/pages-*")]
    others = [file for file in files if url not in pq.read_table(file)["url"].to_pylist()]
    assert len(others) == len(files) - 2 > 15
    for file in others:
        file.unlink()
    assert explain(storage.locate(out), url) == answer
