"""Real ranks that are killed, frozen and stopped."""

import dataclasses
import signal
import sys
import threading
from unittest import mock

import pytest
import torch

from core.errors import RunError
from tests.training import runs
from training.launch.crew import Crew, Message
from training.launch.folder import claimed
from training.launch.supervisor import supervise_crew

# Adam's usual epsilon would magnify the rounding of a gradient that is nearly 0.
SETTINGS = {"steps": 8, "checkpoint_every": 4, "adam_eps": 1e-5}


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return runs.write_counting_run(tmp_path_factory.mktemp("data"))


@pytest.fixture(scope="module")
def straight(data, tmp_path_factory):
    """Two ranks with 2 and 3 rows, so with 1 and 2 microbatches, and nothing in their way."""
    out = tmp_path_factory.mktemp("straight")
    runs.supervised(runs.job_for(data, out, ranks=2, micro_batch_tokens=64, **SETTINGS))
    return out


def assert_same_run(out, other, tolerance):
    for name in ("step", "tokens", "lr"):
        assert runs.metrics(out, name) == runs.metrics(other, name)
    for name in ("loss", "grad_norm", "validation_loss"):
        assert runs.metrics(out, name) == pytest.approx(runs.metrics(other, name), abs=tolerance, rel=0)
    torch.testing.assert_close(runs.weights(out), runs.weights(other), atol=tolerance, rtol=0)


def test_one_rank_equals_two_with_uneven_microbatches(data, straight, tmp_path):
    runs.train_here(runs.job_for(data, tmp_path, **SETTINGS))
    assert_same_run(tmp_path, straight, 1e-5)


@pytest.mark.parametrize(
    ("sent", "cause"), [(signal.SIGKILL, "rank 1 was ended by SIGKILL"), (signal.SIGSTOP, "the ranks hung")]
)
def test_a_dead_or_hung_rank_is_restarted_to_the_same_bits(data, straight, tmp_path, sent, cause):
    """Fault 7."""
    hang = 3 if sent == signal.SIGSTOP else 600
    job = runs.job_for(data, tmp_path, ranks=2, micro_batch_tokens=64, hang_seconds=hang, **SETTINGS)
    said = runs.supervised(runs.sabotaged(job, 7, sent, rank=1, saved=4))
    assert any(line.startswith(f"Restarting: {cause}") for line in said) and "Resuming from step 4." in said
    assert_same_run(tmp_path, straight, 0)
    usage = job.finished_record().stages[-1].usage
    assert usage.interruptions == len(runs.events(tmp_path, "interrupted")) >= 1
    assert usage.elapsed_seconds > usage.useful_seconds + 3 * (sent == signal.SIGSTOP)


@pytest.mark.parametrize(("before", "after"), [(2, 1), (1, 2)])
def test_a_killed_run_resumes_on_the_other_rank_count(data, straight, tmp_path, before, after):
    """Fault 7."""
    job = runs.job_for(data, tmp_path, ranks=before, max_restarts=0, **SETTINGS)
    with pytest.raises(RunError, match=r"rank 0 was ended by SIGKILL.*max_restarts"):
        runs.supervised(runs.sabotaged(job, 7, signal.SIGKILL, saved=4))
    assert "Resuming from step 4." in runs.supervised(runs.job_for(data, tmp_path, ranks=after, **SETTINGS))
    assert_same_run(tmp_path, straight, 1e-5)


def test_sigterm_to_one_rank_makes_all_write_a_checkpoint(data, straight, tmp_path):
    job = runs.job_for(data, tmp_path, ranks=2, micro_batch_tokens=64, **SETTINGS | {"checkpoint_every": 99})
    with pytest.raises(KeyboardInterrupt):
        runs.supervised(runs.sabotaged(job, 3, signal.SIGTERM, rank=1))
    reached = runs.metrics(tmp_path, "step")[-1]
    assert reached in (2, 3) and f"Resuming from step {reached}." in runs.supervised(job)
    assert_same_run(tmp_path, straight, 0)


def test_a_rank_that_always_dies_uses_up_the_restarts(data, tmp_path):
    job = runs.job_for(data, tmp_path, max_restarts=1, **SETTINGS)
    with pytest.raises(RunError, match="max_restarts"):
        runs.supervised(runs.sabotaged(job, 1, signal.SIGKILL, once=False))
    assert [event["event"] for event in runs.events(tmp_path)] == ["started", "interrupted"] * 2


@pytest.mark.parametrize(("lost", "cause"), [([], "^out of memory$"), (["n2"], "^the ranks on n2 were lost")])
def test_the_cause_is_named_though_another_nodes_complaint_comes_first(data, tmp_path, lost, cause):
    news = [[Message(0, "crashed", "connection reset\ntraceback")], [Message(1, "refused", "out of memory")]]
    crew = mock.Mock(
        Crew, **{"listen.side_effect": news, "bytes_moved.return_value": 0, "end.return_value": lost}
    )
    with pytest.raises(RunError, match=cause):
        supervise_crew(runs.job_for(data, tmp_path, ranks=2, max_restarts=0), crew, print, threading.Event())


def test_two_runs_cannot_write_one_folder(data, tmp_path):
    job = runs.job_for(data, tmp_path)
    with claimed(job), pytest.raises(RunError, match="another run"):
        runs.supervised(job)


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux counts a process's bytes")
def test_a_slow_checkpoint_is_no_hang(data, tmp_path):
    job = runs.job_for(data, tmp_path, steps=2, hang_seconds=3, max_restarts=0)
    runs.supervised(dataclasses.replace(job, source=runs.SlowDisk(job.source, seconds=5)))
    usage = job.finished_record().stages[-1].usage
    assert usage.interruptions == 0 and usage.elapsed_seconds > 5
