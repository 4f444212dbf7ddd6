import sys

import pytest

from core.errors import UsageError
from training.accounts.trackers import check_trackers, open_trackers


def test_a_missing_package_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "wandb", None)
    with pytest.raises(UsageError, match="Install the extra `wandb`"):
        check_trackers(["wandb"])


def test_tensorboard_shows_only_the_steps_that_stand(tmp_path):
    reading = pytest.importorskip("tensorboard.backend.event_processing.event_accumulator")
    for attempt, steps in enumerate([(1, 2, 3), (3, 4, 5, 4)]):  # a restart, and then a rollback
        with open_trackers(["tensorboard"], tmp_path, "run", {}, say=pytest.fail) as log:
            for number, step in enumerate(steps):
                log(step, {"loss": 10.0 * attempt + number})
    shown = reading.EventAccumulator(str(tmp_path / "tensorboard")).Reload().Scalars("loss")
    assert [(event.step, event.value) for event in shown] == [(1, 0), (2, 1), (3, 10), (4, 13)]


def test_a_failing_tracker_is_reported_once(tmp_path):
    (tmp_path / "tensorboard").write_text("in the way")
    said = []
    with open_trackers(["tensorboard"], tmp_path, "run", {}, said.append) as log:
        log(1, {"loss": 1.0})
        log(2, {"loss": 1.0})
    assert len(said) == 1 and said[0].startswith("tensorboard failed")


def test_wandb_gets_a_resumed_run_under_one_id(tmp_path, monkeypatch):
    monkeypatch.setenv("WANDB_MODE", "offline")
    monkeypatch.setenv("WANDB_ERROR_REPORTING", "false")
    monkeypatch.setenv("HOME", str(tmp_path))
    wandb = pytest.importorskip("wandb")
    try:
        for attempt, steps in enumerate([(1, 2, 3), (2,)]):
            with open_trackers(["wandb"], tmp_path, "abc", {"watts": attempt}, say=pytest.fail) as log:
                for step in steps:
                    log(step, {"loss": step / 4})
                run = wandb.run
                assert (run.id, run.settings.resume, run.config["watts"]) == ("abc", "allow", attempt)
                assert (run.summary["step"], run.summary["loss"]) == (step, step / 4)
    finally:
        wandb.teardown()
