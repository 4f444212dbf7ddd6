import gzip
import json
import shutil

import pytest

from core.errors import UsageError
from crawlmill.cli import main
from pipeline.recipes.recipe import load_recipe
from tests.dashboard.serving import ask, client_of
from tests.runs import result_bytes, run, words, write_jsonl
from tests.warcs import response, write_warc

OPTIONS = {"only": "gopher", "skip": "tokenize"}
LONG = f"the mill and {words(0, 60)}"


def curate_snapshot(folder, week, kept, total=400, out=None, **settings):
    snapshot, texts = f"CC-MAIN-2026-{week}", [LONG] * kept + ["too short"] * (total - kept)
    crawl = folder / "mirror/crawl-data" / snapshot
    crawl.mkdir(parents=True, exist_ok=True)
    write_warc(
        crawl / "0.warc.gz", [response(f"https://a.test/{n}", f"<p>{t}</p>") for n, t in enumerate(texts)]
    )
    (crawl / "warc.paths.gz").write_bytes(gzip.compress(f"crawl-data/{snapshot}/0.warc.gz\n".encode()))
    changes = {f"monitor.{key}": value for key, value in settings.items()}
    return run(snapshot, folder / (out or f"runs/{week}"), mirror=folder / "mirror", set=changes, **OPTIONS)


def test_a_yield_far_from_the_median_of_earlier_snapshots_is_flagged(tmp_path):
    assert not any(
        curate_snapshot(tmp_path, week, kept).alarms for week, kept in ((10, 320), (20, 300), (30, 324))
    )
    alarms = curate_snapshot(tmp_path, 40, 200).alarms
    assert (alarms[-1].stage, alarms[-1].kind, alarms[-1].share) == ("total", "drift", 0.5)
    assert alarms[-1].message == "the whole run kept 50.0% (200 of 400), far from the 80.0% of 10, 20, 30"
    assert alarms[-1].message in (tmp_path / "runs/40/README.md").read_text()

    assert not curate_snapshot(tmp_path, "05", 200).alarms  # the others are later
    assert not curate_snapshot(tmp_path, 41, 5, total=10).alarms  # may be chance
    assert not curate_snapshot(tmp_path, 42, 0, max_drift=None).alarms
    assert curate_snapshot(tmp_path, 43, 0, out="apart/named", history=str(tmp_path / "runs/10")).alarms


def test_an_experiment_beside_a_run_is_no_baseline_unless_it_is_named(tmp_path):
    curate_snapshot(tmp_path, 10, 400)
    run(
        "CC-MAIN-2026-10",
        tmp_path / "runs/10",
        mirror=tmp_path / "mirror",
        set={"gopher.min_words": 99},
        **OPTIONS,
    )
    assert not curate_snapshot(tmp_path, 20, 400).alarms
    assert curate_snapshot(tmp_path, 20, 400, history=str(tmp_path / "runs")).alarms


def test_the_dashboard_flags_drift_that_the_run_could_not_know_of(tmp_path):
    assert not curate_snapshot(tmp_path, 20, 100).alarms
    curate_snapshot(tmp_path, 10, 300)
    runs = ask(client_of(tmp_path / "runs"), "monitoring")["runs"]
    assert [(own["snapshot"], own["yields"]["total"], bool(own["alarms"])) for own in runs] == [
        ("CC-MAIN-2026-10", 0.75, False),
        ("CC-MAIN-2026-20", 0.25, True),
    ]


def test_a_band_on_a_finished_run_is_checked_without_doing_any_work(tmp_path, capsys):
    source, out = write_jsonl(tmp_path / "a.jsonl", [LONG, "a", "b", "c"]), tmp_path / "out"
    run(source, out, **OPTIONS)
    shutil.rmtree(out / "work")
    before = result_bytes(out)
    call = [
        "run",
        str(source),
        "--out",
        str(out),
        "--offline",
        "--only",
        "gopher",
        "--skip",
        "tokenize",
        "--set",
    ]
    message = "gopher kept 25.0% (1 of 4), outside its band of 50% to 90%"

    assert main([*call, "monitor.bands.Gopher=[0.5,0.9]"]) == 0
    assert f"Yield alarm: {message}" in capsys.readouterr().out
    assert main(["report", str(out), "--html", str(tmp_path / "page.html")]) == 0
    assert message in (tmp_path / "page.html").read_text()
    assert main([*call, "monitor.bands.gopher=[0.5,0.9]", "--set", "monitor.on_alarm=fail"]) == 1
    assert message in capsys.readouterr().err
    assert main([*call, "monitor.bands.gopher=[0.25,0.25]", "--set", "monitor.on_alarm=fail"]) == 0
    assert json.loads((out / "report.json").read_text())["alarms"] == []
    assert result_bytes(out) == before and not (out / "work/phases").exists()


@pytest.mark.parametrize(
    ("key", "value", "message"),
    [
        ("bands.gofer", [0, 1], "Did you mean 'gopher'"),
        ("bands.gopher", [50, 90], "from 0 to 1"),
        ("bands.gopher", [0.9, 0.5], "lowest and the highest"),
        ("bands.gopher", 0.5, "such as"),
        ("band", {}, "Did you mean 'bands'"),
        ("on_alarm", "stop", "'warn' or 'fail'"),
        ("history", "no/such/folder", "is not a folder"),
    ],
)
def test_a_mistaken_setting_is_refused_before_any_work(tmp_path, key, value, message):
    with pytest.raises(UsageError, match=message):
        run(write_jsonl(tmp_path / "a.jsonl", []), tmp_path / "out", set={f"monitor.{key}": value})


def test_monitor_in_a_recipe_file_survives_being_saved(tmp_path):
    (tmp_path / "a.yaml").write_text(
        "stages: [gopher]\nMonitor:\n  On-Alarm: FAIL\n  bands: {TOTAL: [0.1, 1]}\n"
    )
    recipe = load_recipe(tmp_path / "a.yaml")
    assert (recipe.monitor.on_alarm, recipe.monitor.bands) == ("fail", {"total": (0.1, 1)})
    (tmp_path / "b.yaml").write_bytes(recipe.to_yaml())
    assert load_recipe(tmp_path / "b.yaml").monitor == recipe.monitor
