import pickle
import re
import sys
from pathlib import Path

import pytest

from core.errors import CrawlmillError, UsageError
from tests.runs import Recorder, documents, ledger, prepare, result_bytes, run, write_jsonl, yield_of

MANUAL = (Path(__file__).parents[3] / "docs/own-stages.md").read_text()
EXAMPLE, RECIPE = (re.search(f"```{kind}\n(.*?)```", MANUAL, re.DOTALL)[1] for kind in ("python", "yaml"))
TEXTS = ["BUY NOW!!!", "Good day!!!", "ABCD efghi"]  # 6 of 10, 1 of 11 and 4 of 10 are capitals


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_jsonl(tmp_path / "in.jsonl", TEXTS)
    (tmp_path / "shouting.py").write_text(EXAMPLE)
    (tmp_path / "quiet.yaml").write_text(RECIPE)


def curated(out, recipe="quiet.yaml", **options):
    return run("in.jsonl", out, recipe, skip="tokenize", **options)


def test_the_manuals_example_drops_measures_and_rewrites(tmp_path):
    report = curated(tmp_path / "out")
    assert [(row["stage"], row["reason"], row["shouting_capitals"]) for row in ledger(tmp_path / "out")] == [
        ("shouting", "shouts", 0.6),
        (None, None, 1 / 11),
        ("shouting", "shouts", 0.4),
    ]
    assert [row["text"] for row in documents(tmp_path / "out")] == ["Good day!"]
    [reason] = [reason for reason in yield_of(report, "shouting").reasons if reason.dropped]
    assert (reason.meaning, reason.dropped) == ("too many capital letters", 2)
    curated(tmp_path / "again", tmp_path / "out/recipe.yaml")
    assert result_bytes(tmp_path / "again") == result_bytes(tmp_path / "out")


def test_a_setting_or_an_edit_redoes_the_stage(tmp_path):
    assert curated(tmp_path / "out", set={"shouting.max_capitals": 0.5}).documents == 2
    recorder = Recorder()
    curated(tmp_path / "out", set={"shouting.max_capitals": 0.5}, executor=recorder)
    assert not recorder.tasks
    (tmp_path / "shouting.py").write_text(EXAMPLE.replace("> max", "< max"))
    assert curated(tmp_path / "out", set={"shouting.max_capitals": 0.5}).documents == 1


def test_an_installed_stage_is_listed_by_its_name(tmp_path, monkeypatch):
    record = tmp_path / "site/my_filters-1.0.dist-info"
    record.mkdir(parents=True)
    (record / "METADATA").write_text("Name: my-filters\nVersion: 1.0\n")
    (record / "entry_points.txt").write_text("[crawlmill.stages]\ncalm = installed_shouting\n")
    (tmp_path / "site/installed_shouting.py").write_text(EXAMPLE)
    monkeypatch.syspath_prepend(tmp_path / "site")
    (tmp_path / "quiet.yaml").write_text("stages: [calm]")
    assert yield_of(curated(tmp_path / "out"), "calm").dropped == 1


def test_an_error_costs_only_its_document(tmp_path):
    (tmp_path / "shouting.py").write_text(
        "REASONS = {}\ndef judge(d, max_capitals): assert 'Good' not in d['text']"
    )
    curated(tmp_path / "out")
    assert [row["reason"] for row in ledger(tmp_path / "out")] == [None, "stage_error", None]


def test_an_error_on_every_document_names_the_stage(tmp_path):
    (tmp_path / "shouting.py").write_text(EXAMPLE.replace('= document["text"]', '= document["txt"]'))
    with pytest.raises(CrawlmillError, match=r"judge in shouting.py raised KeyError\('txt'\)"):
        curated(tmp_path / "out")


def test_settings_keep_their_case_and_a_set_is_stored_in_order(tmp_path):
    source = "REASONS = {}\ndef judge(d, Max_Capitals, banned=set('fedcba'), **more): pass"
    (tmp_path / "shouting.py").write_text(source)
    stored = curated(tmp_path / "out").settings["shouting"]
    assert stored == {"file": "shouting.py", "Max_Capitals": 0.3, "banned": list("abcdef")}


def test_a_stage_with_a_setting_of_its_own_class_reaches_a_worker_that_has_not_run_it(tmp_path, monkeypatch):
    (tmp_path / "shouting.py").write_text(
        "import enum\nclass Mode(enum.Enum): low = 0.3\nREASONS = {}\ndef judge(d, max_capitals: Mode): pass"
    )
    stage = prepare("in.jsonl", tmp_path / "out", "quiet.yaml", skip="tokenize").stages[-1]
    sent = pickle.dumps(stage)
    monkeypatch.delitem(sys.modules, f"crawlmill_stage_{stage.files[0].sha256}")
    assert pickle.loads(sent).name == "shouting"


def test_an_undeclared_reason_fails_the_run(tmp_path):
    (tmp_path / "shouting.py").write_text(EXAMPLE.replace('return "shouts"', "return True"))
    with pytest.raises(CrawlmillError, match=r"unknown reason 'True'.*Known: shouts"):
        curated(tmp_path / "out")


@pytest.mark.parametrize(
    ("source", "recipe", "message"),
    [
        (EXAMPLE, "stages: [missing.py]", "no file at 'missing.py'"),
        (EXAMPLE, "stages: [shouting.py: {max_capital: 1}]", "Did you mean 'max_capitals'"),
        (EXAMPLE, "stages: [shouting.py: {max_capitals: many}]", "shouting.max_capitals: .*number"),
        (EXAMPLE, "stages: [gopher.py]", "cannot be called 'gopher'"),
        ("def judge(", RECIPE, "does not load: SyntaxError"),
        ("def judge(document): pass", RECIPE, "is not a stage"),
        (EXAMPLE.replace('["capitals"]', '"capitals"', 1), RECIPE, "MEASURES is a list"),
        ("raise SystemExit(0)", RECIPE, "does not load: SystemExit"),
        (EXAMPLE.replace(": float", ': "Share"'), RECIPE, "cannot be settings: name 'Share'"),
        ("class Share: pass\n" + EXAMPLE.replace(": float", ": Share"), RECIPE, "cannot be settings"),
    ],
    ids=range(10),
)
def test_a_mistake_is_named_before_any_work(source, recipe, message, tmp_path):
    (tmp_path / "shouting.py").write_text(source)
    (tmp_path / "quiet.yaml").write_text(recipe)
    with pytest.raises(UsageError, match=message):
        prepare("in.jsonl", tmp_path / "out", "quiet.yaml")
