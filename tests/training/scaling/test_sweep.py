import csv
import dataclasses
import json

import pytest

from core.errors import RunError, UsageError
from tests.training.runs import CPU, train_here, write_counting_run
from training.config.presets import load_settings
from training.model.shape import Shape
from training.scaling.grid import make_grid
from training.scaling.sweep import Sweep, SweepRequest

SMALL = {
    "model": {"layers": 1, "width": 16, "ffn_width": 32, "heads": 4, "kv_heads": 4, "tied": True},
    "sequence_length": 32,
    "batch_tokens": 64,
}


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return write_counting_run(tmp_path_factory.mktemp("data"))


def sweep_of(data, out, overrides=None, **changes):
    request = SweepRequest(str(data), str(out), [9e7, 1.5e8], 3, 1, "tiny", SMALL | (overrides or {}))
    return Sweep.check(dataclasses.replace(request, **changes), CPU)


@pytest.mark.parametrize(
    ("preset", "overrides"),
    [("124m", {}), ("8b", {}), ("124m", {"model.experts": {"count": 8, "per_token": 2, "ffn_width": 512}})],
)
def test_each_run_spends_its_budget_and_the_sizes_lie_around_the_ratio(preset, overrides):
    base = load_settings("pretrain", preset, overrides)
    grid = make_grid(base, 50_257, [1e21, 3e20], 5, 20)
    assert [point.budget for point in grid] == [3e20] * 5 + [1e21] * 5
    for point in grid:
        shape = Shape.model_validate(point.settings.model.model_dump())
        assert (shape.head_width, bool(shape.experts)) == (base.model.head_width, bool(overrides))
        spent = 6 * shape.active_parameters * point.settings.steps * point.settings.batch_tokens
        assert spent == pytest.approx(point.budget, rel=0.025)
    ratios = [point.tokens / point.parameters for point in grid[:5]]
    assert ratios[1] > 20 > ratios[3] and ratios[0] > 1.6**8 * ratios[4]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"budgets": [1e8, 1e8]}, "too small to fit"),
        ({"budgets": [1e8, 1.1e8]}, "too small to fit"),
        ({"sizes": 2}, "a parabola needs three"),
        ({"budgets": [1e6, 1e8]}, "only 2 steps of 64 tokens"),
        ({"budgets": [1e8, 1e12]}, "Past 4 epochs"),
        ({"overrides": {"pretrain.Steps": 5}}, "sets each run's length"),
    ],
)
def test_a_sweep_that_could_not_be_fitted_is_refused_before_it_trains(data, tmp_path, changes, message):
    with pytest.raises(UsageError, match=message):
        sweep_of(data, tmp_path, **changes)
    assert not list(tmp_path.iterdir())


def test_data_without_validation_and_a_users_own_table_are_refused(data, tmp_path):
    with pytest.raises(UsageError, match="no validation document"):
        sweep_of(write_counting_run(tmp_path / "data", validation=0), tmp_path / "out")
    (tmp_path / "runs.csv").write_text("mine")
    with pytest.raises(UsageError, match="that no sweep wrote"):
        sweep_of(data, tmp_path)


def test_a_sweep_resumes_and_fits_its_models_own_losses(data, tmp_path, monkeypatch):
    def in_this_process(job, _):
        train_here(job)
        return job.finished_record()

    monkeypatch.setattr("training.scaling.sweep.supervise", in_this_process)  # six processes take too long

    def stop_at_the_third(line):
        if line.startswith("Run 3 "):
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        sweep_of(data, tmp_path).run(stop_at_the_third)
    early = {path: path.read_bytes() for path in tmp_path.glob("models/*/events.jsonl")}
    fit = sweep_of(data, tmp_path).run(print)

    assert len(early) == 2 and all(path.read_bytes() == content for path, content in early.items())
    rows = list(csv.DictReader((tmp_path / "runs.csv").read_text().splitlines()))
    assert len(rows) == fit.runs.fitted == 6
    for row in rows:
        [stage] = json.loads((tmp_path / row["folder"] / "training.json").read_text())["stages"]
        stored = (stage["parameters"], stage["tokens"], stage["validation"]["loss"])
        assert (int(row["parameters"]), int(row["tokens"]), float(row["loss"])) == stored
    assert json.loads((tmp_path / "fit.json").read_text())["alpha"] == fit.alpha
    assert (tmp_path / "scaling.png").read_bytes().startswith(b"\x89PNG")


def test_a_run_that_diverges_is_counted_and_not_trained_again(data, tmp_path):
    whole = sweep_of(data, tmp_path, {"lr": 1e30})
    sweep, events = dataclasses.replace(whole, runs=whole.runs[2:3]), []
    for _ in range(2):
        with pytest.raises(RunError, match=r"too little to fit.* Of 1 run\(s\), 1 diverged"):
            sweep.run(print)
        events.append((sweep.runs[0][1].out / "events.jsonl").read_text())
    assert '"failed"' in events[0] and events[0] == events[1]
    assert ",diverged," in (tmp_path / "runs.csv").read_text()
