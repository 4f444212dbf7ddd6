import json
import shutil

import pytest

from core.formats.training_folder import TrainingOutline
from tests.dashboard.serving import ask, client_of


def write_outline(folder, steps):
    folder.mkdir(exist_ok=True)
    outline = TrainingOutline(stage="dpo", steps=steps, parameters=9, device="a GPU", ranks=1, data=[])
    (folder / "plan.json").write_text(json.dumps({"outline": outline.model_dump()}))


def lines(steps, loss=1):
    return "".join(
        json.dumps({"step": n, "loss": loss * n, "margin": n / 2, "time": n}) + "\n" for n in steps
    )


def test_a_real_run_shows_its_losses_and_finds_its_data_where_they_were_moved(varied, tmp_path):
    from tests.training.runs import job_for, metrics, train_here

    shutil.copytree(varied, tmp_path / "before")
    train_here(job_for(tmp_path / "before", tmp_path / "model", steps=4))
    (tmp_path / "before").rename(tmp_path / "after")
    answer = ask(client_of(tmp_path / "model", tmp_path / "after"), "training", run="model")
    assert (answer["state"], answer["step"], answer["steps"]) == ("finished", 4, 4)
    assert answer["series"]["loss"] == metrics(tmp_path / "model", "loss")
    assert [(source["name"], source["run"]) for source in answer["data"]] == [("before", "after")]
    assert ask(client_of(tmp_path / "model"), "training", run="model")["data"][0]["run"] is None


def test_the_curve_follows_half_written_lines_damage_and_a_rollback(tmp_path):
    write_outline(tmp_path, 9)
    client, log = client_of(tmp_path), tmp_path / "metrics.jsonl"
    for content, losses in (
        ("", None),
        (lines([1, 2, 3])[:-9], [1, 2]),
        (lines([1, 2, 3]) + "\0\0\n[]\n" + lines([4]), [1, 2, 3, 4]),
        (lines([1]) + lines([2, 3, 4, 5], loss=10), [1, 20, 30, 40, 50]),
        (lines([1]), [1]),
    ):
        log.write_text(content)
        assert ask(client, "training", run=tmp_path.name)["series"].get("loss") == losses


def test_a_long_run_is_shown_as_means(tmp_path):
    write_outline(tmp_path, 2000)
    (tmp_path / "metrics.jsonl").write_text(lines(range(1, 2001)))
    series = ask(client_of(tmp_path), "training", run=tmp_path.name)["series"]
    assert series["step"] == list(range(4, 2001, 4))
    assert series["loss"] == pytest.approx([step - 1.5 for step in series["step"]])


def test_a_damaged_plan_is_named(tmp_path):
    (tmp_path / "plan.json").write_text("{")
    (tmp_path / "metrics.jsonl").write_text(lines([1]))
    [entry] = ask(client_of(tmp_path), "runs")["runs"]
    assert entry["state"] == "damaged" and "plan.json is damaged" in entry["message"]
