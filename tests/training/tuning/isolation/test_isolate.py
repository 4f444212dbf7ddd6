"""The isolator names the planted cause, and its script shows it."""

import dataclasses
import os
import runpy
import subprocess
import sys

import pytest
import torch

from tests.training.tuning.isolation import faults
from training.ops.head.cross_entropy import IGNORED, target_log_probs
from training.ops.op import Variant
from training.ops.rms_norm import rms_norm
from training.ops.rope import rope
from training.ops.swiglu import swiglu
from training.tuning.case import Case, laid_out
from training.tuning.fuzzing.programs import Program
from training.tuning.inputs import Draw
from training.tuning.isolation import fusion, isolate, shrink

PROGRAM = """\
def program(x0, scale, cos, sin):
    x1 = rms_norm(x0, scale, 0.5)
    x2 = rope(x1, cos, sin)
    x3 = x2 + x0
    x4 = swiglu(x3, x1)
    return x4
"""


@pytest.fixture
def draw():
    return Draw(0, torch.float32, torch.device("cpu"))


def program(draw, backend="eager"):
    x, cos, sin = draw.rope(2, 9, 2, 10).arguments
    return Case(Program(PROGRAM, backend), (x, draw.values(10), cos, sin))


def compiled(op, backend):
    return Variant("compiled", torch.compile(op.reference.run, backend=backend), unfused=op.reference.run)


def shapes(diagnosis):
    return [tuple(value.shape) for value in diagnosis.case.arguments if isinstance(value, torch.Tensor)]


def assert_script_fails(diagnosis):
    with pytest.raises(SystemExit, match="is wrong") as exit:
        runpy.run_path(str(diagnosis.script))
    assert str(diagnosis.mismatch) in str(exit.value)


def test_the_script_fails_in_a_fresh_process_until_the_fault_is_mended(draw, tmp_path, monkeypatch, capsys):
    found = isolate(draw.swiglu(3, 50, 77), faults.LAST_TILE, tmp_path / "faults")
    assert (found.op, found.fusion, found.fitful) == ("swiglu", False, False)
    assert shapes(found) == [(1, 1, faults.TILE + 1)] * 2
    assert "forward pass" in str(found) and str(found.script) in str(found)

    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    ran = subprocess.run(
        [sys.executable, found.script], cwd=tmp_path, env=environment, capture_output=True, text=True
    )
    assert ran.returncode == 1 and f"swiglu (last_tile) is wrong. {found.mismatch}" in ran.stderr
    monkeypatch.setenv("MENDED", "1")
    runpy.run_path(str(found.script))
    assert "agrees" in capsys.readouterr().out


def test_a_leak_shrinks_to_two_documents_of_one_token(draw, tmp_path):
    found = isolate(draw.attention(2, 20, 4, 2, 8, [7, 13, 5, 5, 10]), faults.LEAK, tmp_path)
    assert shapes(found) == [(1, 2, 1, 1)] * 3 and found.case.arguments[3].lengths == (1, 1)
    assert_script_fails(found)


def test_shrinking_keeps_pairs_experts_and_targets_consistent(draw, tmp_path):
    turned = isolate(draw.rope(2, 9, 3, 8), faults.TURNED_BACK, tmp_path)
    assert shapes(turned) == [(1, 1, 1, 2), (1, 1, 1, 1), (1, 1, 1, 1)]
    grouped = isolate(draw.grouped_product([5, 0, 9, 3], 6, 7), faults.FIRST_EXPERT, tmp_path)
    assert shapes(grouped) == [(1, 1), (2, 1, 1), (2,)] and grouped.case.arguments[2].tolist() == [0, 1]
    scored = isolate(draw.head(target_log_probs, 3, 20, 6, 50), faults.SCORES_THE_IGNORED, tmp_path)
    assert shapes(scored) == [(1, 1, 1), (2, 1), (1, 1)] and scored.case.arguments[2].item() == IGNORED


@pytest.mark.parametrize("layout", ["transposed", "sliced", "stepped"])
def test_shrinking_and_the_script_keep_the_strides_that_matter(draw, tmp_path, layout):
    x, *others = draw.rms_norm(3, 12, 16, 1e-5).arguments
    case = Case(rms_norm, (laid_out(x.detach(), layout).requires_grad_(), *others))
    found = isolate(case, faults.AS_IF_DENSE, tmp_path)
    assert found.case.arguments[0].numel() <= 4 and not found.case.arguments[0].is_contiguous()
    assert_script_fails(found)


def test_a_fault_that_comes_and_goes_or_never_returns_is_called_so(draw, tmp_path):
    fitful = isolate(draw.swiglu(2, 4, 4), faults.FITFUL, tmp_path)
    assert fitful.fitful and "not deterministic" in str(fitful) and shapes(fitful)[0] == (1, 1, 1)
    assert_script_fails(fitful)
    gone = isolate(draw.swiglu(2, 4, 4), swiglu.variants["library"], tmp_path)
    assert gone.mismatch is None and "did not come again" in str(gone)
    assert "OPS['swiglu'].variants['library']" in gone.script.read_text()


def test_a_kernel_with_no_name_or_no_place_to_write_still_gets_a_diagnosis(draw, tmp_path):
    nameless = isolate(draw.swiglu(2, 4), Variant("nameless", lambda gate, up: gate + up), tmp_path)
    assert nameless.mismatch and not nameless.script and "has no name" in str(nameless)
    (tmp_path / "file").touch()
    homeless = isolate(draw.swiglu(2, 9), faults.LAST_TILE, tmp_path / "file")
    assert homeless.mismatch and "No script was written" in str(homeless)


@pytest.mark.parametrize(
    ("planted", "op", "place"),
    [
        ({rms_norm: faults.NORMS_GRADIENT}, "rms_norm", "call 1 of 3"),
        (
            {rms_norm: faults.NORMS_GRADIENT, rope: faults.TURNED_BACK, swiglu: faults.LAST_TILE},
            "rope",
            "call 2 of 3",
        ),
    ],
)
def test_in_a_program_the_first_wrong_output_comes_before_any_gradient(
    draw, tmp_path, monkeypatch, planted, op, place
):
    for each, variant in planted.items():
        monkeypatch.setattr(each, "order", (variant,))
    case = program(draw)
    found = isolate(case, case.op.variants["compiled"], tmp_path)
    assert (found.op, found.fusion) == (op, False)
    assert "Fusion is not at fault" in str(found) and place in str(found)
    assert ("backward pass" in str(found)) == (op == "rms_norm")
    monkeypatch.undo()
    assert_script_fails(found)


def test_a_miscompiled_operation_of_a_program_is_traced_to_its_op(draw, tmp_path, monkeypatch):
    monkeypatch.setattr(swiglu, "order", ())  # its reference has the sigmoid
    case, faults.compilations[:] = program(draw, faults.tanh_for_sigmoid), []
    found = isolate(case, case.op.variants["compiled"], tmp_path)
    assert (found.op, found.fusion, found.span.operations) == ("swiglu", True, ("sigmoid",))
    assert "sigmoid at swiglu.py" in str(found)
    assert found.case.op.source == "def program(x0):\n    x4 = swiglu(x0, x0)\n    return x4\n"
    assert found.case.arguments[0].numel() < 20
    assert len(faults.compilations) <= 3 + 2 * fusion.MOST_HALVINGS + 5 + shrink.MOST_COMPILED_TRIALS
    assert_script_fails(found)


@pytest.mark.parametrize(
    ("backend", "hidden"), [(faults.wrong_when_fused, True), (faults.wrong_when_near, False)]
)
def test_it_says_whether_observing_hides_the_fault(draw, tmp_path, backend, hidden):
    found = isolate(draw.rms_norm(1, 1, 2, 0.5), compiled(rms_norm, backend), tmp_path)
    assert dataclasses.astuple(found.span) == (
        ("add", "rsqrt"),
        None if hidden else "rsqrt",
        hidden,
        "rms_norm",
    )
    assert "cutting that hides" in str(found) and ("So does observing" in str(found)) == hidden
    assert_script_fails(found)


def test_a_miscompiled_gradient_is_traced_to_its_operation_even_if_that_is_recomputed(draw, tmp_path):
    fused = torch.compile(faults.recomputed_swiglu, backend=faults.wrong_way_back)
    found = isolate(draw.swiglu(1, 1), Variant("compiled", fused, unfused=swiglu.reference.run), tmp_path)
    assert found.span.first_wrong == "sigmoid" and "backward pass: gradient of gate" in str(found)
