import gzip

import pytest

from core import storage
from core.errors import RunError, UsageError
from pipeline.forecast import project, what_would_run
from pipeline.ledger.explain import explain
from pipeline.steps import filtering
from tests import runs
from tests.warcs import SNAPSHOT, response, serve, write_listing, write_warc

BARS = "User-agent: ClaudeBot\nDisallow: /\n"
ONLY = {"only": ["opt_out", "robots"], "skip": ["tokenize"]}


def page(url, head="", **options):
    return response(url, f"{head}<p>{runs.words(url, 12)}.</p>", **options)


def robots(site, body=BARS, day=5, status="200 OK", warc=None):
    dated = {"WARC-Date": f"2026-01-{day:02d}T00:00:00Z", **(warc or {})}
    return response(f"https://{site}/robots.txt", body, status, warc=dated)


def fates(out):
    """Of the pages: the reason for a drop, else the cause of a skip."""
    rows = [row for row in runs.ledger(out) if row["stage"] != "read"]
    return {row["url"].removeprefix("https://"): row["reason"] or row["robots_skipped"] for row in rows}


@pytest.fixture
def mirror(tmp_path):
    """Two segments, each with a barred site and a free one."""
    root, crawl = tmp_path / "mirror", f"crawl-data/{SNAPSHOT}"
    warcs, captures = (
        [f"{crawl}/segments/{n}/{kind}/{n}.warc.gz" for n in "12"] for kind in ("warc", "robotstxt")
    )
    for n, (warc, capture) in enumerate(zip(warcs, captures, strict=True)):
        write_warc(root / warc, [page(f"https://barred{n}.test/"), page(f"https://free{n}.test/")])
        write_warc(root / capture, [robots(f"barred{n}.test"), robots(f"free{n}.test", "User-agent: *")])
    write_listing(root, warcs)
    (root / crawl / "robotstxt.paths.gz").write_bytes(gzip.compress("\n".join(captures).encode()))
    return root


def test_captures_among_the_inputs_in_any_file_and_partition(tmp_path, monkeypatch):
    monkeypatch.setattr(filtering, "KEY_PARTITION_BYTES", 300)
    cut = {"WARC-Truncated": "length"}
    captures = {
        "barred": ([robots("barred")], "ai_agent_barred"),
        "lifted": ([robots("lifted", "", day=6), robots("lifted")], None),
        "added": ([robots("added", day=6), robots("added", "")], "ai_agent_barred"),
        "flaky": (
            [robots("flaky"), robots("flaky", "", 6, "404 No"), robots("flaky", "<html>", 7)],
            "ai_agent_barred",
        ),
        "none": ([robots("none", status="404 No")], None),
        "cut": ([robots("cut", BARS.strip(), warc=cut)], None),  # the rule may have been longer
        "down": ([robots("down", status="503 Busy")], "no_capture"),
        "other": (
            [
                robots("other:8443"),
                response("https://other/a/robots.txt", BARS, "200 OK", {"Content-Type": "text/plain"}),
            ],
            "no_capture",
        ),
    }
    write_warc(tmp_path / "in/a.warc.gz", [page(f"https://{site}/") for site in captures])
    write_warc(tmp_path / "in/b.warc.gz", [one for own, _ in captures.values() for one in own])
    out = tmp_path / "out"
    report = runs.run(tmp_path / "in", out, **ONLY)
    assert {url: fate for url, fate in fates(out).items() if url.endswith("/")} == {
        f"{site}/": fate for site, (_, fate) in captures.items()
    }
    assert runs.yield_of(report, "robots").skipped == {"no_capture": 2}
    assert "robots_agent is ClaudeBot" in explain(storage.locate(out), "https://barred/")[0]


def test_a_page_overrides_its_sites_tdm_file(tmp_path):
    records = [
        page("https://t.test/news/a"),
        page("https://t.test/news/b", http={"tdm-reservation": 0}),
        page("https://t.test/news/c", "<meta name=tdm-reservation content=0>"),
        page("https://t.test/shop"),
        robots("t.test", ""),
        response("https://t.test/.well-known/tdmrep.json", '[{"location": "/news/", "tdm-reservation": 1}]'),
    ]
    warc, out = write_warc(tmp_path / "a.warc", records), tmp_path / "out"
    runs.run(warc, out, **ONLY)
    assert list(fates(out).values()) == ["tdm_file", None, None, None]
    assert runs.run(warc, out, set={"robots.tdm": False}, **ONLY).documents == 4


def test_a_barred_copy_does_not_take_the_free_one_with_it(tmp_path):
    copies = [(f"https://{site}/", f"<p>{runs.words(0, 60)}.</p>") for site in ("barred", "free")]
    warc = write_warc(tmp_path / "a.warc", [*copies, robots("barred")])
    runs.run(warc, tmp_path / "out", only=["robots", "minhash"], skip=["tokenize"])
    assert [row["url"] for row in runs.documents(tmp_path / "out")] == ["https://free/"]


def test_a_limit_reads_its_own_segments_captures_and_a_larger_run_reuses_them(mirror, tmp_path):
    out = tmp_path / "out"
    with serve(mirror) as server:
        report = runs.run("latest", out, mirror=server.url, limit=1, **ONLY)
        assert fates(out) == {"barred0.test/": "ai_agent_barred", "free0.test/": None}
        assert "2 capture(s)" in report.notes[0] and f"1 of the 2 files of {SNAPSHOT}" in report.notes[0]
        assert not server.gets("robotstxt/2.warc.gz")

        report = runs.run("latest", out, mirror=server.url, **ONLY)
        assert [len(server.gets(f"robotstxt/{n}.warc.gz")) for n in "12"] == [1, 1]
    assert (report.records, report.documents) == (4, 2)
    assert "all 2 file(s)" in report.notes[0]


def test_other_agents_redo_the_rules_but_not_the_reading(mirror, tmp_path):
    out, recorder = tmp_path / "out", runs.Recorder()
    runs.run("latest", out, mirror=mirror, **ONLY)
    assert "up to date" in what_would_run(runs.prepare("latest", out, mirror=mirror, **ONLY))
    report = runs.run(
        "latest", out, mirror=mirror, set={"robots.agents": "GPTBot"}, executor=recorder, **ONLY
    )
    assert report.documents == 4 and "read" not in recorder.phases


def test_a_dry_run_counts_the_captures_and_fetches_none(mirror, tmp_path):
    with serve(mirror) as server:
        job = runs.prepare("latest", tmp_path / "out", mirror=server.url, **ONLY)
        assert "2 file(s) and 2 of robots.txt captures" in job.plan.size
        assert "2 file(s) of robots.txt captures" in str(project(job))
        assert not server.gets("robotstxt/1.warc.gz")


def test_a_mirror_without_the_listing_is_a_counted_skip(mirror, tmp_path):
    next(mirror.rglob("robotstxt.paths.gz")).unlink()
    report = runs.run("latest", tmp_path / "out", mirror=mirror, **ONLY)
    assert runs.yield_of(report, "robots").skipped == {"no_capture": 4}
    assert "none is listed" in report.notes[0]
    with pytest.raises(UsageError, match=r"lists no robots\.txt captures"):
        runs.prepare("latest", tmp_path / "out", mirror=mirror, set={"robots.captures": SNAPSHOT}, **ONLY)


def test_a_file_of_captures_that_fails_is_made_up_for_later(mirror, tmp_path):
    out = tmp_path / "out"
    with serve(mirror) as server:
        lost = next(mirror.rglob("robotstxt/2.warc.gz"))
        aside = lost.rename(tmp_path / "aside")
        with pytest.raises(RunError, match=r"(?s)robotstxt/2\.warc\.gz.*--skip robots"):
            runs.run("latest", out, mirror=server.url, **ONLY)
        report = runs.run("latest", out, mirror=server.url, max_failed=1, **ONLY)
        assert len(report.failed_files) == 1 and fates(out)["barred1.test/"] == "no_capture"
        aside.rename(lost)
        runs.run("latest", out, mirror=server.url, **ONLY)
    assert fates(out)["barred1.test/"] == "ai_agent_barred"


def test_named_captures_judge_ready_texts(mirror, tmp_path):
    rows = [{"url": url, "text": "Some text."} for url in ("https://barred1.test/a", None)]
    texts, out = runs.write_jsonl(tmp_path / "a.jsonl", rows), tmp_path / "out"
    for captures in (SNAPSHOT, f"{mirror}/**/robotstxt/*.gz"):
        report = runs.run(texts, out, mirror=mirror, set={"robots.captures": captures}, **ONLY)
        assert report.documents == 1 and runs.yield_of(report, "robots").skipped == {"no_url": 1}
    with pytest.raises(UsageError, match="not a WARC file"):
        runs.prepare(texts, out, set={"robots.captures": str(texts)}, **ONLY)
