"""torch's scaled product runs on a CPU too, slowly, so all but the GPU's own kernel can be tested here."""

import dataclasses

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.training import runs
from training.ops import fp8
from training.ops.catalogue import OPS
from training.ops.head.cross_entropy import summed_cross_entropy
from training.tuning.case import OUTPUT
from training.tuning.inputs import Draw
from training.tuning.oracle import Oracle

LINEAR = OPS["linear"]
EAGER = dataclasses.replace(LINEAR.variants["fp8"], run=fp8.fp8_linear, suits=fp8.takes)
sizes = st.sampled_from([16, 32, 48])


@settings(max_examples=15)
@given(st.integers(1, 3), st.integers(1, 20), sizes, sizes, st.sampled_from([2.0**-30, 1.0, 2.0**30]))
def test_it_is_exact_for_values_that_fp8_holds_at_any_scale(rows, time, inputs, outputs, scale):
    """Both formats end at 7 times a power of two, and so hold the integers up to 7."""

    def integers(*shape):
        return torch.randint(-7, 8, shape).float().index_fill(-1, torch.tensor(0), 7)

    torch.manual_seed(0)
    x, weight, upstream = (
        integers(rows, time, inputs) * scale,
        integers(outputs, inputs),
        integers(rows, time, outputs),
    )

    found = fp8.fp8_linear(x.requires_grad_(), weight.requires_grad_())
    found.backward(upstream)

    assert torch.equal(found, x @ weight.T) and torch.equal(x.grad, upstream @ weight)
    assert torch.equal(weight.grad, torch.einsum("rto,rti->oi", upstream, x))


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float16])
def test_the_oracle_passes_it_as_fp8_and_not_as_its_inputs_type(dtype):
    oracle = Oracle(Draw(0, dtype, torch.device("cpu")).linear(3, 37, 64, 96))
    assert oracle.check(EAGER) is None
    assert oracle.check(dataclasses.replace(EAGER, rounds_to=None)).part == OUTPUT


@pytest.mark.parametrize("value", [0, torch.inf, torch.nan])
def test_zeros_give_zeros_and_an_overflow_is_not_hidden_from_the_loss_scale(value):
    x, weight = torch.zeros(1, 16), torch.ones(16, 16)
    x[0, 0] = value
    found = fp8.fp8_linear(x, weight)
    assert not found.any() if value == 0 else not found.isfinite().any()


@pytest.mark.parametrize("tokens", [1, 16, 21])
def test_its_layouts_pass_torchs_checks_for_a_gpu_and_it_reads_no_value(tokens):
    """On `meta`, torch checks as for CUDA."""

    def gradients(outputs):
        x, weight = (torch.empty(32, n, device="meta").T.requires_grad_() for n in (tokens, outputs))
        found = fp8.fp8_linear(x, weight)
        return torch.autograd.grad(found.sum(), (x, weight))

    assert [part.shape for part in gradients(48)] == [(tokens, 32), (48, 32)]
    with pytest.raises(RuntimeError, match="divisible by 16"):
        gradients(40)


def test_it_leaves_alone_a_cpu_odd_matrices_a_score_head_and_sampling():
    x, square = torch.ones(5, 32), torch.ones(32, 32)
    assert fp8.takes(x, square) and not fp8.suits(x, square)
    assert not fp8.takes(x, square[:1]) and not fp8.takes(x[:, :24], square[:, :24])
    with torch.no_grad():
        assert not fp8.takes(x, square)


def losses_of_counting(steps):
    model, draw = runs.plain_model(runs.SHAPE.model_copy(update={"layers": 1})), torch.Generator()
    optimizer, losses = torch.optim.AdamW(model.parameters(), 3e-3), []
    for _ in range(steps):
        tokens = (torch.randint(64, (5, 1), generator=draw) + torch.arange(14)) % 64
        targets = (tokens + 1) % 64
        loss = model(tokens, read=lambda *last, known=targets: summed_cross_entropy(*last, known)) / 70
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    return losses


def test_a_tiny_model_learns_as_it_does_in_float32(monkeypatch):
    exact = losses_of_counting(40)
    monkeypatch.setattr(LINEAR, "order", (EAGER,))
    coarse = losses_of_counting(40)
    assert coarse != exact and coarse == pytest.approx(exact, abs=0.15) and coarse[-1] < coarse[0] - 3
