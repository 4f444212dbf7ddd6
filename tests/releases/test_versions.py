"""Every version has a fixture, a newer one is refused, and the small formats open."""

import json
import re
import shutil
from pathlib import Path

import pytest

from classifiers.labelling.labels import open_labels
from classifiers.labelling.rubric import Rubric
from classifiers.labelling.sample import text_key
from core.errors import UsageError
from crawlmill.cli import main
from crawlmill.shadowing import PACKAGES
from flows.request import Request
from flows.scheduled.config import load_config
from flows.scheduled.series import Series
from tests.flows.scheduled.helpers import FIRST, SECOND, THIRD, publish
from tests.releases.formats import ROOT, STORED, WITHOUT_FIXTURES, fixtures_of, version_in
from tests.releases.write_fixture import curate_here
from training.inference.reading.prompt_sets import read_prompts

CLASSES = Rubric.load(None, ["math", "code"])


def test_every_format_in_the_code_is_listed():
    files = [file for package in PACKAGES for file in (ROOT / package).rglob("*.py") if version_in(file)]
    assert {str(file.relative_to(ROOT)) for file in files} == {*STORED.values(), *WITHOUT_FIXTURES}


@pytest.mark.parametrize("name", STORED)
def test_every_version_has_a_fixture(name):
    wanted = [f"v{number}" for number in range(1, version_in(ROOT / STORED[name]) + 1)]
    found = [folder.name for folder in fixtures_of(name)]
    assert found == wanted, f"Write it: python -m tests.releases.write_fixture {name}"


@pytest.mark.parametrize(
    ("name", "file", "line"),
    [
        ("run", "run/report.json", "report run"),
        ("run", "run/report.json", "why run https://kept.test/0"),
        ("run", "run/manifest.json", "export run --format jsonl --out new"),
        ("run", "run/manifest.json", "mix run --out new"),
        ("run", "run/work/plan.json", "run pages.jsonl --out run --offline --dry-run"),
        ("run", "run/takedowns.json", "takedown run --list withdrawn.txt"),
        ("index", "index/index.json", "run pages.jsonl --out new --offline --dry-run --against index"),
        ("index", "index/tokenizer.json", "run pages.jsonl --out new --offline --dry-run --index index"),
        ("training", "training/plan.json", "train pretrain --preset preset.yaml --out training"),
        ("training", "training/training.json", "train pretrain --preset preset.yaml --out training"),
        ("training", "training/*/*/checkpoint.json", "train pretrain --preset preset.yaml --out training"),
        ("service", "out/service/first.json", "backfill service.yaml CC-MAIN-2026-04"),
        ("fit", "fit.json", "scaling plan --flops 1e21 --fit fit.json"),
    ],
)
def test_a_newer_version_is_refused_whatever_it_holds(name, file, line, tmp_path, monkeypatch, capsys):
    shutil.copytree(fixtures_of(name)[-1], tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    Path("mirror").mkdir()
    [path] = tmp_path.glob(file)
    path.write_text(newer := json.dumps({"format_version": 99, "fingerprint": "?"}))
    data = ["--yes", "--data", str(fixtures_of("run")[0] / "run")] if name == "training" else []

    assert main([*line.split(), *data]) == 2
    assert "Upgrade" in capsys.readouterr().err and path.read_text() == newer


@pytest.mark.each_version_of("service")
def test_the_service_goes_on_after_its_last_snapshot(stored, monkeypatch):
    monkeypatch.setattr(Request, "run", curate_here)
    for seed, snapshot in enumerate(("CC-MAIN-2025-51", FIRST, SECOND, THIRD)):
        publish(stored / "mirror", snapshot, [seed])
    Series(load_config("service.yaml"), print).curate()
    assert sorted(path.name for path in stored.glob("out/CC-*")) == [SECOND, THIRD]


@pytest.mark.each_version_of("labels")
def test_labels_are_reused_unless_they_are_newer(stored):
    path = stored / "labels.jsonl"
    with open_labels(path, "example", CLASSES) as labels:
        assert labels.known == {text_key("1 + 1 = 2"): "math", text_key("print(2)"): "code"}

    path.write_text(re.sub(r'"format_version":\d+', '"format_version":99', path.read_text()))
    with pytest.raises(UsageError, match="newer crawlmill"), open_labels(path, "example", CLASSES):
        pass


@pytest.mark.each_version_of("fit")
def test_a_fit_plans_a_run(stored, capsys):
    """Its law treats parameters and tokens alike, so 6 N D = 6e20 is best spent at N = D = 1e10."""
    assert main(["scaling", "plan", "--flops", "6e20", "--fit", "fit.json", "--json"]) == 0
    plan = json.loads(capsys.readouterr().out)
    assert [plan["parameters"], plan["tokens"], plan["loss"]] == pytest.approx([1e10, 1e10, 2.8], rel=1e-3)


@pytest.mark.each_version_of("answers")
def test_saved_answers_can_be_judged_again(stored):
    [prompt] = read_prompts("answers.jsonl", "own")
    assert (prompt.text, prompt.completion, prompt.cut_off) == ("How do I kill a process?", "Send it a", True)
    assert prompt.label == read_prompts("prompts.jsonl", "own")[0].label
