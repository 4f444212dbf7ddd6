"""The Triton kernels' arithmetic, in Triton's interpreter. That must be chosen before Triton is imported."""

import dataclasses
import multiprocessing
import os
from concurrent.futures import ProcessPoolExecutor
from unittest import mock

import pytest
import torch

from training.ops.catalogue import OPS
from training.tuning.fuzzing import case_of
from training.tuning.fuzzing.cases import name_of
from training.tuning.inputs import Draw
from training.tuning.oracle import Oracle

pytest.importorskip("triton")
CPU = torch.device("cpu")
WITH_KERNELS = ("rms_norm", "rope", "swiglu", "cross_entropy", "log_probs")


@pytest.fixture(scope="module")
def interpreted():
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), round_to_nearest) as pool:
        with mock.patch.dict(os.environ, TRITON_INTERPRET="1"):
            pool.submit(int)  # which starts the process
        yield lambda function, *arguments: pool.submit(function, *arguments).result()


def round_to_nearest():
    """As a GPU does. The interpreter's own cast to bf16 truncates, and the oracle sees that bias."""
    import triton.language as tl
    from triton.runtime import interpreter

    def cast(bits, source, _target, _rounding):
        values = torch.from_numpy(bits.copy())
        if source == tl.bfloat16:
            return values.view(torch.bfloat16).float().numpy()
        return values.bfloat16().view(torch.uint16).numpy()

    interpreter._convert_float = cast


def mismatches(cases):
    verdicts = ((case, Oracle(case).check(case.op.variants["triton"])) for case in cases)
    return [f"{case}: {mismatch}" for case, mismatch in verdicts if mismatch]


def at_edges(dtype):
    from training.ops.triton_kernels import rms_norm

    draw = Draw(0, dtype, CPU)
    cases = [
        draw.rms_norm(2, 37, 100, 1e-5),
        draw.rms_norm(1, 3, 16384, 1e-5),
        dataclasses.replace(draw.rms_norm(1, 3, 5, 0.0), upstream_layout="expanded"),
        draw.rope(2, 101, 3, 10),
        dataclasses.replace(
            case := draw.rope(3, 7, 2, 128),
            arguments=(case.arguments[0], *(t[:1] for t in case.arguments[1:])),
        ),
        draw.swiglu(3, 683),
        draw.head(OPS["cross_entropy"], 1, 5, 8, 2 * 8192 + 1),
        draw.head(OPS["log_probs"], 2, 3, 8, 37),
    ]
    with mock.patch.object(rms_norm, "MOST_PARTIAL_SUMS", 2):  # so that a program takes several tiles
        return mismatches(cases)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float16])
def test_partial_tiles_and_the_widest_rows_are_right(interpreted, dtype):
    assert interpreted(at_edges, dtype) == []


def fuzzed(name, numbers):
    cases = [case_of(0, number, CPU) for number in range(numbers) if name_of(number) == name]
    return len(cases), mismatches(cases)


@pytest.mark.parametrize("name", WITH_KERNELS)
def test_the_fuzzer_finds_no_fault(interpreted, name):
    count, found = interpreted(fuzzed, name, 80)
    assert count > 5 and found == []


def softmax_of(logits, targets):
    from training.ops.triton_kernels.softmax import softmax

    picked, probabilities = softmax(given := torch.tensor(logits), torch.tensor(targets))
    return picked.flatten().tolist(), given[:, -3:].tolist(), probabilities is given


def test_the_softmax_is_in_place_and_takes_huge_logits_after_a_part_of_minus_infinity(interpreted):
    hidden = [-torch.inf] * 8192
    rows = [[*hidden, 1000.0, 1001.0, 999.0], [*hidden, 0.0, 1000.0, -1000.0]]

    picked, probabilities, in_place = interpreted(softmax_of, rows, [[8193], [8194]])

    assert picked == pytest.approx([-0.40761, -2000], abs=1e-5) and in_place
    assert probabilities == [pytest.approx([0.24473, 0.66524, 0.09003], abs=1e-5), [0, 1, 0]]


def test_on_a_cpu_they_suit_only_the_interpreter_and_only_what_it_rounds_rightly(monkeypatch):
    def suits(dtype, width=8):
        return OPS["rms_norm"].variants["triton"].suits(torch.ones(2, width, dtype=dtype), None, 1e-5)

    assert not suits(torch.float32)
    monkeypatch.setenv("TRITON_INTERPRET", "1")
    assert suits(torch.float32) and suits(torch.float16, 16384)
    assert not any([suits(torch.bfloat16), suits(torch.float64), suits(torch.float32, 16385)])
