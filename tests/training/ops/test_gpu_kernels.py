"""The ops' variants on a GPU, judged by the tuner and the fuzzer. `make test-gpu` runs these."""

import dataclasses

import pytest
import torch
from torch.testing import assert_close

from training.config.presets import load_settings
from training.launch.hardware import Hardware
from training.ops.attention import before_ampere
from training.ops.catalogue import OPS
from training.ops.fp8 import has_fp8
from training.tuning.autotuner.tuner import Tuner
from training.tuning.autotuner.workload import Workload
from training.tuning.fuzzing import fuzz
from training.tuning.inputs import Draw
from training.tuning.oracle import Oracle

pytestmark = [pytest.mark.gpu, pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")]
needs_bf16 = pytest.mark.skipif(before_ampere(), reason="needs bf16")
needs_fp8 = pytest.mark.skipif(not has_fp8(), reason="needs FP8")
GPU = torch.device("cuda", 0)
WITH_TRITON = {"rms_norm", "rope", "swiglu", "cross_entropy", "log_probs"}


@pytest.fixture(autouse=True)
def memory_given_back():
    """Other tests train in processes of their own, on the same GPU."""
    yield
    torch.cuda.empty_cache()


@needs_bf16
def test_the_tuner_proves_every_variant_at_the_124m_shapes(monkeypatch, tmp_path):
    monkeypatch.setenv("CRAWLMILL_KERNELS", str(tmp_path))
    chosen = {"precision": "bf16", "compile": True, "fp8": True, "micro_batch_tokens": 32_768}
    settings, whole = (
        load_settings("pretrain", "124m", chosen | {"model.vocab_size": 50_304}),
        Hardware.detect(),
    )
    hardware = dataclasses.replace(whole, memory=whole.memory // 2)

    kernels = Tuner(
        Workload(settings.model, settings, (settings.sequence_length,), hardware), GPU, print
    ).choose()

    entries = [(op, name, entry) for op, held in kernels.ops.items() for name, entry in held.entries.items()]
    assert [each for each in entries if each[2].verdict not in ("proven", "unsuited")] == []
    proven = {(op, name) for op, name, entry in entries if entry.verdict == "proven"}
    assert proven >= {(op, name) for op in WITH_TRITON - {"log_probs"} for name in ("triton", "compiled")}
    assert proven >= {("block", "compiled"), ("attention", "varlen")}
    assert (("linear", "fp8") in proven) == has_fp8()


@pytest.mark.parametrize("seed", [0, 1])
def test_the_fuzzer_finds_no_fault_in_the_library_and_triton_kernels(seed):
    trials = list(fuzz(80, seed, GPU, compiled=False))
    assert [str(trial) for trial in trials if trial.mismatch] == []
    assert {trial.case.op.name for trial in trials if trial.variant.name == "triton"} == WITH_TRITON


@pytest.mark.parametrize("only", [("rms_norm", "rope", "swiglu"), ("cross_entropy", "program")])
def test_the_fuzzer_finds_no_fault_in_compiled_code(only):
    trials = list(fuzz(10, 2, GPU, compiled=True, only=only))
    assert [str(trial) for trial in trials if trial.mismatch] == []
    assert sum(trial.variant.unfused is not None for trial in trials) == len(only)


def test_triton_reaches_past_two_to_the_31_values():
    if torch.cuda.get_device_properties(GPU).total_memory < 30e9:
        pytest.skip("needs a large GPU")
    from training.ops.triton_kernels.softmax import softmax

    whole = torch.zeros(1, (1 << 21) + 2, 1024, dtype=torch.float16, device=GPU)
    end, weight = whole[:, -2:].normal_().clone(), torch.randn(1024, dtype=whole.dtype, device=GPU)
    for name, call in {
        "rms_norm": lambda run, x: run(x, weight, 1e-5),
        "swiglu": lambda run, x: run(x, x),
        "rope": lambda run, x: run(
            x.unflatten(2, (128, 8)), *torch.full((2, 1, x.shape[1], 1, 4), 0.5, device=GPU)
        ),
    }.items():
        op = OPS[name]
        assert_close(call(op.variants["triton"].run, whole)[:, -2:], call(op.reference.run, end))
    softmax(whole[0], torch.zeros(whole.shape[1], 1, dtype=torch.int64, device=GPU))
    assert_close(whole[:, -2:], end.softmax(-1))


@needs_fp8
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16, torch.float32])
@pytest.mark.parametrize("tokens", [1, 301, 512])
def test_fp8_is_right_for_any_number_of_tokens(dtype, tokens):
    case, variant = Draw(0, dtype, GPU).linear(1, tokens, 768, 272), OPS["linear"].variants["fp8"]
    assert variant.suits(*case.arguments)
    assert Oracle(case).check(dataclasses.replace(variant, run=variant.unfused)) is None


@needs_fp8
def test_compiled_fp8_is_exact_for_values_that_it_holds_as_the_number_of_tokens_changes():
    """Both formats hold the integers up to 7. The second call is compiled for any number."""
    torch.compiler.reset()
    torch.manual_seed(0)
    for tokens in (21, 45):
        sizes = [(tokens, 64), (48, 64), (tokens, 48)]
        x, weight, upstream = (torch.randint(-7, 8, size, device=GPU).float() for size in sizes)
        found = OPS["linear"].variants["fp8"].run(x.requires_grad_(), weight.requires_grad_())
        found.backward(upstream)
        assert_close([found, x.grad, weight.grad], [x @ weight.T, upstream @ weight, upstream.T @ x])
