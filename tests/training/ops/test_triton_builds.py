"""Triton's compiler needs no GPU: each launch is built for an H100, as it would be there, and not run."""

import re
from types import SimpleNamespace

import pytest
import torch

from training.ops.catalogue import OPS
from training.tuning.inputs import Draw

triton = pytest.importorskip("triton")
CASES = {
    "rms_norm": (lambda draw: draw.rms_norm(2, 16, 768, 1e-5), 2),
    "rope": (lambda draw: draw.rope(2, 16, 12, 64), 1),
    "swiglu": (lambda draw: draw.swiglu(2, 16, 2048), 2),
    "cross_entropy": (lambda draw: draw.head(OPS["cross_entropy"], 1, 2, 8, 50_304), 1),
}


@pytest.fixture
def built(monkeypatch, tmp_path):
    """The kernels, by their hashes."""
    from triton.backends.compiler import GPUTarget

    kernels, run = {}, triton.JITFunction.run

    def build(function, *arguments, warmup, **options):
        kernel = run(function, *arguments, warmup=True, **options)
        kernels[kernel.hash] = kernel

    h100 = SimpleNamespace(
        get_current_target=lambda: GPUTarget("cuda", 90, 32),
        get_current_device=lambda: "an H100",
        get_current_stream=lambda _: None,
    )
    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(triton.runtime.driver, "_active", h100)
    monkeypatch.setattr(triton.JITFunction, "run", build)
    return kernels


@pytest.mark.parametrize("name", CASES)
def test_at_the_124m_sizes_it_builds_with_wide_loads_64_bit_offsets_and_no_atomics(built, name):
    make, count = CASES[name]
    case = make(Draw(0, torch.bfloat16, torch.device("cpu")))

    case.answers(case.op.variants["triton"].run)

    assert len(built) == count
    for kernel in built.values():
        code, assembly = kernel.asm["ttir"], kernel.asm["ptx"]
        (program,) = re.findall(r"(%\w+) = tt.get_program_id", code)
        assert re.findall(rf"= (\S+) .*{program}\b", code) == ["arith.extsi"]
        assert kernel.asm["cubin"] and "ld.global.v4" in assembly and "tt.atomic" not in code


def test_sizes_of_one_build_though_triton_makes_them_constants(built):
    draw = Draw(0, torch.float32, torch.device("cpu"))
    heads = draw.head(OPS["cross_entropy"], 1, 1, 1, 1)
    for case in (draw.rms_norm(1, 1, 1, 1e-5), draw.rope(1, 1, 1, 2), draw.swiglu(1), heads):
        case.answers(case.op.variants["triton"].run)
    assert len(built) == 6
