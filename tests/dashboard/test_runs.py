"""Runs in every state, what they cost, and how they compare."""

import json
import shutil

import pytest
from prometheus_client.parser import text_string_to_metric_families

from core.errors import RunError
from crawlmill.cli import main
from dashboard import wholeness
from pipeline.tasks.phases import run_here
from tests.commands import eventually
from tests.dashboard.serving import ask, client_of, curate_varied
from tests.runs import ledger, prepare, run, write_jsonl

ROUTES = [
    "yield",
    "yield.csv",
    "samples",
    "samples.csv",
    "lines",
    "lines.csv",
    "search",
    "what-if",
    "training",
]


def listed(client, **parameters):
    return {entry["name"]: entry for entry in ask(client, "runs", **parameters)["runs"]}


def test_cost_is_cpu_time_at_a_price_and_is_projected_by_files(sample_mirror, tmp_path):
    report = run("latest", tmp_path / "one", mirror=sample_mirror, limit=1, only=[], skip="tokenize")
    hours = sum(report.timings.cpu_seconds.values()) / 3600
    entry = listed(client_of(tmp_path / "one"), price=2)["one"]
    assert (entry["files"], entry["files_listed"]) == (1, 4)
    assert entry["cost"] == {
        name: pytest.approx({"cpu_hours": hours * times, "cost": 2 * hours * times})
        for name, times in (("so_far", 1), ("all_files", 4), ("billion_records", 1e9 / report.records))
    }


def test_a_run_is_starting_then_failed_with_its_file_and_its_counts_so_far(tmp_path):
    good = write_jsonl(tmp_path / "a.jsonl", ["too short", "also short"])
    (tmp_path / "b.warc.gz").write_bytes(b"\x1f\x8b\x08\x00")
    (tmp_path / "out").mkdir()
    client, call = client_of(tmp_path / "out"), ([good, tmp_path / "b.warc.gz"], tmp_path / "out")
    assert listed(client)["out"]["state"] == "empty"
    with prepare(*call, only="gopher").claimed():
        assert listed(client)["out"]["state"] == "starting"
    assert listed(client)["out"]["state"] == "stopped"

    with pytest.raises(RunError):
        run(*call, only="gopher")
    entry = listed(client)["out"]
    assert (entry["state"], entry["records"], entry["failed_files"][0]["path"]) == ("failed", 2, "b.warc.gz")
    assert "1 of 2 files failed" in entry["message"]
    [gopher] = [stage for stage in ask(client, "yield", run="out")["stages"] if stage["name"] == "gopher"]
    assert gopher["reasons"] == [{"name": "gopher_short_doc", "dropped": {"documents": 2}}]

    run(*call, only="gopher", max_failed=1)
    assert main(["report", str(tmp_path / "out"), "--html", str(tmp_path / "page.html")]) == 0
    page = (tmp_path / "page.html").read_text()
    assert "Failed file b.warc.gz" in page and str(tmp_path) not in page


def test_the_live_counts_end_as_the_reports_also_after_a_resume(sample_mirror, tmp_path):
    def stop_at_the_filters(phase, tasks, finished):
        run_here(phase, tasks[:1] if phase.title == "filter" else tasks, finished)
        if phase.title == "filter":
            raise KeyboardInterrupt

    options = {"mirror": sample_mirror, "skip": "tokenize", "set": {"language.model": "py3langid"}}
    with pytest.raises(KeyboardInterrupt):
        run("latest", tmp_path, executor=stop_at_the_filters, **options)
    entry = listed(client_of(tmp_path))[tmp_path.name]
    assert (entry["state"], entry["phase"]["finished"], entry["phase"]["tasks"]) == ("stopped", 1, 4)
    report = run("latest", tmp_path, **options)
    assert json.loads((tmp_path / "work/status.json").read_text())["stages"] == {
        stage.name: {
            "entered": stage.entered,
            "dropped": {r.name: r.dropped for r in stage.reasons if r.dropped},
        }
        for stage in report.stages
    }


def _zeroed(path):
    path.write_bytes(bytes(path.stat().st_size))


def _newer(path):
    path.write_text(path.read_text().replace('"format_version": 1', '"format_version": 9'))


DAMAGE = {
    "no manifest": (lambda out: (out / "manifest.json").unlink(), "half written"),
    "cut manifest": (lambda out: (out / "manifest.json").write_text('{"files'), "manifest.json is damaged"),
    "zeroed report": (lambda out: _zeroed(out / "report.json"), "report.json is damaged"),
    "no ledger": (lambda out: shutil.rmtree(out / "ledger"), "files are missing"),
    "newer format": (lambda out: _newer(out / "manifest.json"), "Upgrade"),
    "zeroed tables": (lambda out: [_zeroed(p) for p in out.glob("in*/*.parquet")], "is damaged"),
}


@pytest.mark.parametrize("name", DAMAGE)
def test_a_damaged_run_gets_a_plain_message_and_spares_the_others(varied, tmp_path, name):
    damage, message = DAMAGE[name]
    shutil.copytree(varied, tmp_path / "bad")
    damage(tmp_path / "bad")
    client = client_of(varied, tmp_path / "bad")
    for route in ROUTES[:-1]:
        response = client.get(f"/api/{route}", params={"run": "bad", "q": "site1.test"})
        assert response.status_code == 409 and message in response.json()["error"]
        assert client.get(f"/api/{route}", params={"run": "varied", "q": "site1.test"}).status_code == 200
    assert listed(client)["varied"]["state"] == "finished"
    assert ask(client, "monitoring")["runs"] and client.get("/metrics").status_code == 200


@pytest.mark.parametrize("large_from", [0, 1 << 20])
def test_a_half_copied_run_is_finished_once_its_files_are_there(varied, tmp_path, monkeypatch, large_from):
    monkeypatch.setattr(wholeness, "LARGE_MANIFEST_BYTES", large_from)
    shutil.copytree(varied, tmp_path / "copy", ignore=shutil.ignore_patterns("index"))
    client = client_of(tmp_path / "copy")
    eventually(lambda: listed(client)["copy"]["state"] == "damaged")
    shutil.copytree(varied / "index", tmp_path / "copy/index")
    eventually(lambda: listed(client)["copy"]["state"] == "finished")


def test_a_run_whose_shards_and_documents_were_moved_away_says_so_and_still_opens(varied, tmp_path):
    shutil.copytree(varied, tmp_path / "copy", ignore=shutil.ignore_patterns("documents", "tokens", "work"))
    (tmp_path / "copy/README.md").write_text("My own card")
    client, kept = client_of(tmp_path / "copy"), next(row for row in ledger(varied) if not row["reason"])
    assert "another size: documents, tokens." in listed(client)["copy"]["message"]
    assert {client.get(f"/api/{route}?run=copy&q={kept['id']}").status_code for route in ROUTES[:-1]} == {200}


def test_a_run_of_no_records_has_every_view(tmp_path):
    run(write_jsonl(tmp_path / "a.jsonl", []), tmp_path / "out", set={"language.model": "py3langid"})
    client = client_of(tmp_path / "out")
    assert {client.get(f"/api/{route}?run=out&q=a.test").status_code for route in ROUTES[:-1]} == {200}
    assert listed(client)["out"]["cost"]["billion_records"] is None
    assert ask(client, "monitoring")["runs"][0]["yields"]["total"] is None


def test_runs_are_found_below_a_folder_and_named_apart(varied, tmp_path):
    for place in ("a/runs/x", "b/runs/x"):
        shutil.copytree(varied, tmp_path / place)
    assert list(listed(client_of(tmp_path / "a/runs", tmp_path / "b/runs"))) == ["a/runs/x", "b/runs/x"]
    assert list(listed(client_of(tmp_path / "a", tmp_path / "a/runs/x"))) == ["a/runs/x"]


def test_a_run_folder_may_be_a_uri(varied, varied_inputs, tmp_path):
    curate_varied(f"memory://{tmp_path.name}/varied", varied_inputs)
    here, there = client_of(varied), client_of(f"memory://{tmp_path.name}/varied")
    for route in ("yield", "samples", "search"):
        assert ask(there, route, run="varied", q="site1.test/1") == ask(
            here, route, run="varied", q="site1.test/1"
        )


def test_two_runs_are_compared_with_their_recipes_differences(varied, varied_inputs, tmp_path):
    other = curate_varied(tmp_path / "other", varied_inputs, skip="c4", **{"gopher.min_words": 30})
    answer = ask(client_of(varied, tmp_path / "other"), "compare", a="varied", b="other")
    assert answer["differences"] == [
        {"setting": "c4", "values": ["runs", "does not run"]},
        {"setting": "gopher.min_words", "values": [50, 30]},
    ]
    kept = {stage["name"]: stage["kept"] for stage in answer["stages"]}
    assert kept["total"] == [sum(not row["reason"] for row in ledger(varied)), other.documents]
    assert kept["c4"][1] is None


def test_prometheus_reads_the_ledgers_counts_and_the_alarms(varied_inputs, tmp_path):
    out = tmp_path / 'a"b\n'
    curate_varied(out, varied_inputs, only="gopher", skip="tokenize", **{"monitor.bands.total": [0.99, 1]})
    families = text_string_to_metric_families(client_of(out).get("/metrics").text)
    found = {(s.name, *sorted(s.labels.items())): s.value for family in families for s in family.samples}
    short, own = sum(row["reason"] == "gopher_short_doc" for row in ledger(out)), ("run", out.name)
    assert (
        found["crawlmill_stage_documents_dropped", ("reason", "gopher_short_doc"), own, ("stage", "gopher")]
        == short
    )
    assert found["crawlmill_yield_alarm", ("kind", "band"), own, ("stage", "total")] == 1
    assert found["crawlmill_run_state", ("kind", "curation"), own, ("state", "finished")] == 1
