"""Training folders of every released version open, and go on as the version that wrote them did."""

import json
import shutil
from pathlib import Path

import pytest
from safetensors.numpy import load_file

from crawlmill.cli import main
from tests.dashboard.serving import ask, client_of
from tests.releases.formats import fixtures_of

pytestmark = pytest.mark.each_version_of("training")
TRAIN = ["train", "pretrain", "--preset", "training/settings.yaml", "--out", "training", "--yes"]
DATA = ["--data", str(fixtures_of("run")[0] / "run")]


def lines(name):
    return [json.loads(line) for line in Path("training", name).read_text().splitlines()]


def test_the_model_writes_the_ending_of_its_documents(stored, capsys):
    call = ["generate", "--model", "training", "--temperature", "0", "--max-tokens", "12"]
    assert main([*call, "Thanks for reading"]) == 0
    assert capsys.readouterr().out.strip().startswith("the almanac.")


def test_the_folder_is_known_as_finished(stored, capsys):
    curves = ask(client_of(stored / "training"), "training", run="training")
    assert (curves["state"], curves["step"], curves["tokens"]) == ("finished", 60, 60 * 1024)
    assert main([*TRAIN, *DATA]) == 0
    assert "is up to date" in capsys.readouterr().err


def test_the_checkpoint_resumes_to_the_stored_model(stored):
    losses, weights = (
        [row["loss"] for row in lines("metrics.jsonl")],
        load_file("training/model/model.safetensors"),
    )
    shutil.rmtree("training/model")
    Path("training/training.json").unlink()
    assert main([*TRAIN, *DATA]) == 0

    assert [event["step"] for event in lines("events.jsonl") if event["event"] == "resumed"] == [56]
    assert [row["loss"] for row in lines("metrics.jsonl")] == pytest.approx(losses, abs=1e-3)
    for name, resumed in load_file("training/model/model.safetensors").items():
        assert resumed == pytest.approx(weights[name], abs=1e-3), name
