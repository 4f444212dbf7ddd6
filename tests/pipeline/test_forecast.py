import gzip

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from pipeline import forecast
from pipeline.sources import sampling
from tests.runs import prepare, run, words, write_jsonl
from tests.warcs import serve, write_warc

ONLY = "minhash,quality"


def test_it_says_what_a_changed_threshold_would_reuse_and_writes_nothing(tmp_path):
    source, out = write_jsonl(tmp_path / "a.jsonl", [words(0, 99)]), tmp_path / "out"

    def said(**changes):
        return forecast.what_would_run(prepare(source, out, only=ONLY, set=changes))

    assert said() == "Would run 'read' (1 task(s)) and all that follows." and not out.exists()
    run(source, out, only=ONLY)
    before = {path: path.stat().st_mtime_ns for path in out.rglob("*")}
    assert "up to date" in said()
    assert said(**{"quality.min_score": 0.9}).startswith("Would reuse read, minhash keys")
    assert "then run 'filter'" in said(**{"quality.min_score": 0.9})
    assert said(**{"tokenize.seed": 1}).endswith("filter; then write the results.")
    assert before == {path: path.stat().st_mtime_ns for path in out.rglob("*")}


@pytest.mark.parametrize("kind", ["jsonl", "warc.gz", "parquet"])
def test_a_projection_from_a_tenth_comes_near_the_whole_run(tmp_path, monkeypatch, sample_run, kind):
    (tmp_path / "in").mkdir()
    for file in range(5):
        texts = [words(f"{file}-{n}", 5 if n % 4 == 0 else 80) for n in range(400)]
        path = tmp_path / f"in/{file}.{kind}"
        if kind == "parquet":
            pq.write_table(pa.table({"text": texts}), path)
        elif kind == "jsonl":
            write_jsonl(path, texts)
        else:
            write_warc(path, [(f"https://t.test/{n}", f"<p>{text}</p>") for n, text in enumerate(texts)])
    monkeypatch.setattr(sampling, "BYTES_SAMPLED", path.stat().st_size // 2)
    monkeypatch.setattr(forecast, "WARM_UP_BYTES", 9000)
    changes = {"gopher.min_stop_words": 0, "tokenize.tokenizer": str(sample_run / "tokenizer")}
    projected = forecast.project(prepare(tmp_path / "in", tmp_path / "out", only="gopher", set=changes))
    report = run(tmp_path / "in", tmp_path / "out", only="gopher", set=changes)
    assert projected.sampled_records == pytest.approx(200, rel=0.05)
    assert projected.documents == pytest.approx(1500, rel=0.05)
    assert projected.tokens == pytest.approx(report.train.tokens + report.validation.tokens, rel=0.05)
    stored = sum(
        p.stat().st_size for name in forecast.GROWING_RESULTS for p in tmp_path.glob(f"out/{name}/*")
    )
    assert projected.result_bytes == pytest.approx(stored, rel=0.5)
    work = sum(path.stat().st_size for path in tmp_path.glob("out/work/phases/*/*"))
    assert projected.work_bytes == pytest.approx(work, rel=0.5)


def test_one_large_file_among_tiny_ones_counts_for_its_size(tmp_path, monkeypatch):
    for name, count in {"large": 2000, **dict.fromkeys(range(30), 1)}.items():
        write_jsonl(tmp_path / f"in/{name}.jsonl", [words(f"{name}-{n}", 80) for n in range(count)])
    monkeypatch.setattr(sampling, "BYTES_SAMPLED", 200_000)
    projected = forecast.project(prepare(tmp_path / "in", tmp_path / "out", only="extract", skip="tokenize"))
    assert projected.sampled_records < 400 and projected.documents == pytest.approx(2030, rel=0.05)


@pytest.mark.parametrize(("name", "expected"), [("a.warc.gz", 1000), ("a.warc", 1000), ("whole.warc.gz", 0)])
def test_a_warc_file_is_sampled_at_every_depth_if_it_can_be(tmp_path, monkeypatch, name, expected):
    sites = ["https://a.blocked.test"] * 1000 + ["https://b.test"] * 1000
    pages = [(f"{site}/{n}", f"<p>{words(n, 80)}</p>") for n, site in enumerate(sites)]
    path = write_warc(tmp_path / name, pages)
    if name.startswith("whole"):
        path.write_bytes(gzip.compress(gzip.decompress(path.read_bytes())))
    monkeypatch.setattr(sampling, "BYTES_SAMPLED", path.stat().st_size // 8)
    options = {"only": "url", "skip": "tokenize", "set": {"url.domains": ["blocked.test"]}}
    with serve(tmp_path) as server:
        projected = forecast.project(prepare(f"{server.url}/{name}", tmp_path / "out", **options))
    assert projected.sampled_records == pytest.approx(250, rel=0.1)
    assert projected.documents == pytest.approx(expected, rel=0.1)
