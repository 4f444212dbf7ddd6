"""Every planted fault is caught by the fuzzer's ordinary cases, and traced to its op."""

import pytest
import torch

from tests.training.tuning.planted import FAULTS, miscompiling_backend, planted
from training.tuning.fuzzing import fuzz
from training.tuning.fuzzing.cases import KINDS
from training.tuning.fuzzing.programs import PROGRAM
from training.tuning.isolation import isolate, shrink

CPU = torch.device("cpu")
CASES, SEED = 1000, 0
FUSED = "only_under_fusion"
IN_PROGRAMS = [
    "mask_off_by_one",
    "leak_across_documents",
    "missing_eps",
    "wrong_gradient_only",
    "gradient_turned_forwards",
    "wrong_last_tile",
    "tf32_unasked",
    "upstream_taken_for_one",
    "boundary_off_by_one",
]


@pytest.fixture(autouse=True)
def little_shrinking(monkeypatch):
    monkeypatch.setattr(shrink, "MOST_TRIALS", 1)
    monkeypatch.setattr(shrink, "MOST_COMPILED_TRIALS", 0)


def first_alarm(kind, compiled=False, **options):
    trials = fuzz(CASES, SEED, CPU, compiled, only=[kind], **options)
    return next(trial for trial in trials if trial.mismatch)


@pytest.mark.parametrize("name", [name for name in FAULTS if name != FUSED])
def test_a_planted_default_is_caught_and_alone_is_blamed(name, tmp_path):
    with planted(name, default=True) as fault:
        alarm = first_alarm(fault.op.name)
        assert alarm.variant is fault.variant
        assert isolate(alarm.case, alarm.variant, tmp_path).op == fault.op.name
        for trial in fuzz(len(KINDS), SEED, CPU, False, first=alarm.number + 1):  # one of each kind
            if trial.mismatch and trial.variant is not fault.variant:
                assert trial.case.op.name == PROGRAM and f"{fault.op.name}(" in trial.case.op.source


@pytest.mark.parametrize("name", IN_PROGRAMS)
def test_a_fault_inside_a_generated_program_is_traced_to_its_op(name, tmp_path):
    with planted(name, default=True) as fault:
        alarm = first_alarm(PROGRAM)
        diagnosis = isolate(alarm.case, alarm.variant, tmp_path)
    assert (diagnosis.op, diagnosis.variant.name, diagnosis.fusion) == (fault.op.name, name, False)


def test_a_miscompiled_program_is_caught_and_traced_to_the_fused_op(tmp_path):
    alarm = first_alarm(PROGRAM, compiled=True, backend=miscompiling_backend, compile_every=1)
    diagnosis = isolate(alarm.case, alarm.variant, tmp_path)
    assert (alarm.variant.name, diagnosis.op, diagnosis.fusion) == ("compiled", "swiglu", True)


def test_a_fault_only_under_fusion_is_still_caught_past_the_limit_of_recompilations(monkeypatch, tmp_path):
    fault = FAULTS[FUSED]
    monkeypatch.setattr(fault.op, "variants", {FUSED: fault.variant})
    with torch._dynamo.config.patch(recompile_limit=1):
        trials = list(fuzz(3 * len(KINDS), SEED, CPU, True, only=["swiglu"], compile_every=1))
    assert [trial.mismatch.part for trial in trials] == ["output"] * 3
    diagnosis = isolate(trials[0].case, fault.variant, tmp_path)
    assert (diagnosis.op, diagnosis.fusion) == ("swiglu", True)
