"""Two tensor ranks, and two context ranks, give one rank's run. All share one start of the ranks."""

import pytest

from tests.training import runs
from tests.training.parallel.layouts import assert_same_run, job_of, train, write_inputs
from training.launch.job import read_record

LAYOUTS = {"tensor": {"tensor_ranks": 2}, "context": {"context_ranks": 2}, "sharded": {}}
BOTH = ("documents", "causal experts", "sft", "dpo", "reward")
RUNS = [
    *((layout, case) for layout in ("tensor", "context") for case in BOTH),
    *(("tensor", case) for case in ("compiled", "bf16", "ppo")),
    *(("context", case) for case in ("one kv head", "grpo")),
]


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = write_inputs(tmp_path_factory.mktemp("layouts"))
    cases = {case for _, case in RUNS}
    with runs.alone() as world:
        train(world, [job_of(folder, case, "one", compile=False) for case in sorted(cases)])
    legs = [
        job_of(folder, "documents", "resumed", 2, **LAYOUTS[each])
        for each in ("sharded", "tensor", "context")
    ]
    jobs = [job_of(folder, case, layout, 2, **LAYOUTS[layout]) for layout, case in RUNS]
    runs.on_ranks(2, train, [*legs, *jobs], (0, 1))
    return folder


@pytest.mark.parametrize(("layout", "case"), RUNS)
def test_metrics_weights_and_record_are_one_ranks(trained, layout, case):
    assert_same_run(trained / layout / case, trained / "one" / case, 0.02 if case == "bf16" else 1e-5)


def test_each_step_may_have_another_layout(trained):
    """The second checkpoint holds annealing's average too."""
    assert [event["step"] for event in runs.events(trained / "resumed/documents", "resumed")] == [1, 2]
    assert_same_run(trained / "resumed/documents", trained / "one/documents")


def test_the_cases_hold_what_they_are_meant_to(trained):
    record = read_record(trained / "one/documents").stages[-1]
    assert record.validation_by_group and record.tokens == 3 * 5 * 31
    for case in ("ppo", "grpo"):
        assert min(runs.metrics(trained / "one" / case, "grad_norm")) > 0.01
