from collections import Counter

import torch

from tests.training.tuning.honest import HONEST
from training.ops.attention import Documents
from training.ops.catalogue import OPS
from training.ops.experts import group_sizes
from training.ops.head.cross_entropy import IGNORED
from training.ops.op import Variant
from training.tuning.fuzzing import case_of, fuzz
from training.tuning.fuzzing.programs import PROGRAM

CPU = torch.device("cpu")


def traits(case):
    first, last = case.arguments[0], case.arguments[-1]
    yield from (first.dtype, case.upstream_layout)
    if case.op.name == "attention":
        if isinstance(last, Documents) and 1 in last.lengths:
            yield "one-token document"
        if isinstance(last, torch.Tensor) and last.dtype == torch.bool and not last.any(-1).all():
            yield "fully masked row"
        if case.arguments[1].shape[1] > first.shape[1]:
            yield "longer past"
    if case.op.name == "cross_entropy" and (last == IGNORED).all():
        yield "all ignored"
    if case.op.name == "grouped_product" and (group_sizes(last) == 0).any():
        yield "idle expert"


def test_a_thousand_clean_cases_raise_no_alarm(monkeypatch):
    for name, variant in HONEST.items():
        monkeypatch.setitem(OPS[name].variants, variant.name, variant)
    numbers, seen, alarms = set(), Counter(), []
    for trial in fuzz(1000, 0, CPU, compiled=False):
        numbers.add(trial.number)
        seen.update([trial.case.op.name, trial.variant.name, *traits(trial.case)])
        alarms += [str(trial)] if trial.mismatch else []
    assert alarms == []
    assert len(numbers) == 1000
    assert set(seen) >= {
        *(*OPS, PROGRAM, "sdpa", "library", "chunked", *(variant.name for variant in HONEST.values())),
        *(torch.float32, torch.float16, torch.bfloat16, "transposed", "sliced", "offset", "expanded"),
        *("one-token document", "fully masked row", "longer past", "all ignored", "idle expert"),
    }


def test_a_case_is_rebuilt_from_its_seed_and_number_alone():
    for trial in fuzz(10, 7, CPU, compiled=False, first=30):
        again, other = case_of(7, trial.number, CPU), case_of(8, trial.number, CPU)
        assert str(again) == str(trial.case) != str(other)
        outputs = (case.answers(case.op.reference.run)["output"] for case in (again, trial.case))
        assert torch.equal(*outputs)


def test_a_program_is_compiled_only_when_asked_and_only_now_and_then():
    graphs = []

    def backend(graph, _inputs):
        graphs.append(graph)
        return graph.forward

    assert len(list(fuzz(30, 0, CPU, False, only=[PROGRAM], backend=backend))) == 3
    assert not graphs
    trials = list(fuzz(30, 0, CPU, True, only=[PROGRAM], backend=backend))
    assert [trial.variant.name for trial in trials] == ["eager", "compiled", "eager", "eager"]
    assert graphs and not any(trial.mismatch for trial in trials)


def test_a_compiled_variant_that_ran_eagerly_does_not_pass(monkeypatch):
    plain = OPS["rope"].reference.run
    monkeypatch.setattr(OPS["rope"], "variants", {"idle": Variant("idle", plain, unfused=plain)})
    (trial,) = fuzz(10, 0, CPU, True, only=["rope"])
    assert str(trial.mismatch) == "run: nothing was compiled"
