"""The tuner's calls are those that the model makes."""

import dataclasses
from collections import Counter

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from tests.training import runs
from training.config.presets import load_settings
from training.data.batch import Batch, Counts
from training.launch.hardware import Hardware
from training.loop.sharding import sharded_model
from training.model.weights import fill, random_rows
from training.objectives.next_token import next_token_loss
from training.ops.attention import Documents
from training.ops.catalogue import OPS
from training.ops.op import intercepted
from training.tuning.autotuner.calls import document_lengths, expert_loads
from training.tuning.inputs import Draw
from training.tuning.without_data import planned_workload

H100 = Hardware("cuda", "NVIDIA H100", 8, 80 * 10**9)
SMALL = {"model.vocab_size": 320, "sequence_length": 16, "batch_tokens": 48, "model.experts.dense_layers": 1}


def planned(preset, ranks=1, hardware=runs.CPU, **changes):
    return planned_workload(load_settings("pretrain", preset, changes), None, ranks, hardware, True)


def described(op, arguments):
    """Rows and time count as one, where a team flattens them."""
    first, *others = (each for each in arguments if isinstance(each, torch.Tensor) and each.requires_grad)
    by_row = op.name in ("attention", "rope")
    sizes = [tuple(each.shape if by_row else (each.numel(), each.shape[-1])) for each in (first, *others)]
    return op.name, first.dtype, *sizes


def expected_of(workload):
    expected = Counter()
    for call in (call for calls in workload.calls().values() for call in calls):
        case = call.case(Draw(0, workload.dtype, torch.device("cpu")))
        expected[described(case.op, case.arguments)] += call.count
    return expected


def made_by_the_model(world, workload):
    model, made = sharded_model(workload.shape, workload.settings, world), Counter()
    fill(model, random_rows(model, 0, world.device))
    tokens = torch.arange(48).view(3, 16)

    def note(op, *arguments):
        made[described(op, arguments)] += 1
        return op.chosen_for(*arguments).run(*arguments)

    with intercepted(OPS.values(), note):
        next_token_loss(model, Batch(tokens, tokens, Documents.of([16] * 3), Counts(), ()), Counts())
    return made


def test_the_calls_are_those_of_a_real_pass():
    workload = planned("tiny-moe", precision="bf16", **SMALL)
    with runs.alone() as world:
        assert made_by_the_model(world, workload) == expected_of(workload)


def made_in_each_layout(world, workloads):
    return [made_by_the_model(world, workload) for workload in workloads]


def test_the_calls_are_those_of_a_rank_in_a_team():
    one_key = {"context_ranks": 2, "model.kv_heads": 1}
    workloads = [planned("tiny-moe", 2, **SMALL, **layout) for layout in ({"tensor_ranks": 2}, one_key)]
    assert runs.on_ranks(2, made_in_each_layout, workloads)[0] == list(map(expected_of, workloads))


def test_only_the_phases_and_ops_that_the_run_reaches(tmp_path):
    phases = [{"after_tokens": 4096, "sequence_length": 512}, {"after_tokens": "1B", "sequence_length": 1024}]
    workload = planned("tiny", phases=phases)
    assert workload.passes() == [(4, 256), (2, 512)]
    assert [call.count for call in workload.calls()["attention"]] == [1, 1]  # two layers, half the passes
    assert workload.calls().keys() == OPS.keys() - {"grouped_product", "log_probs"}
    for stage, heads in (("sft", {"cross_entropy"}), ("dpo", {"log_probs"}), ("reward", set())):
        settings = load_settings(stage, None, {"precision": "fp32", "micro_batch_tokens": 300})
        chats = dataclasses.replace(workload, settings=settings)
        assert chats.calls().keys() & {"cross_entropy", "log_probs"} == heads
        assert chats.passes() == [(1, 253)]


@pytest.mark.parametrize("preset", ["124m", "1b"])
def test_an_h100_can_prove_the_usual_presets_at_their_whole_widths(preset):
    workload = planned(preset, 8, H100, **{"model.vocab_size": 128_256})
    most = workload.allowance
    for call in (call for calls in workload.calls().values() for call in calls):
        size = next(each for each in call.ever_smaller() if each.cost.fits(most))
        assert size.sizes | {"rows": 0} == call.sizes | {"rows": 0}


@given(st.integers(1, 4), st.integers(2, 200_000))
def test_documents_fill_each_row_exactly(rows, time):
    ends = torch.tensor(document_lengths(rows, time)).cumsum(0)
    assert ends[-1] == rows * time and (ends % time == 0).sum() == rows and (ends.diff() > 0).all()


@given(st.integers(1, 5000), st.integers(2, 64))
def test_every_row_has_an_expert_and_one_expert_is_idle(rows, experts):
    loads = expert_loads(rows, experts)
    assert (len(loads), sum(loads), min(loads)) == (experts, rows, 0)
