"""The mixture of experts on a GPU, against the CPU. `make test-gpu` runs these."""

import pytest
import torch

from tests.training import runs
from tests.training.mixtures import EXPERTS, small_mixture
from tests.training.models import random_tokens
from tests.training.test_gpu import relative_error
from training.launch.hardware import Hardware
from training.model.feed_forward import Mixture
from training.model.hub_files import load_model
from training.model.shape import Experts
from training.ops.attention import before_ampere
from training.ops.experts import grouped_product, looped_product

pytestmark = [pytest.mark.gpu, pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")]
needs_bf16 = pytest.mark.skipif(before_ampere(), reason="needs bf16")


@pytest.mark.parametrize(
    ("dtype", "tolerance"), [(torch.bfloat16, 1e-2), (torch.float16, 2e-3), (torch.float32, 1e-4)]
)
@pytest.mark.parametrize("sizes", [(0, 1, 130, 0, 7, 301, 0), (0, 0, 5), (2,) * 1024])
def test_the_grouped_product_equals_the_loop_in_float64(dtype, tolerance, sizes):
    torch.manual_seed(0)
    shapes, ends = [(sum(sizes), 128), (len(sizes), 72, 128)], torch.tensor(sizes).cumsum(0).int().cuda()
    parts = [torch.randn(shape, device="cuda", dtype=dtype, requires_grad=True) for shape in shapes]
    exact = [part.detach().double().requires_grad_() for part in parts]
    found, expected = grouped_product(*parts, ends), looped_product(*exact, ends)
    upstream = torch.randn_like(found)
    torch.full_like(parts[1], torch.nan)  # freed at once, for the gradient to reuse

    found.backward(upstream)
    expected.backward(upstream.double())

    assert relative_error(found, expected) < tolerance
    assert all(relative_error(a.grad, b.grad) < tolerance for a, b in zip(parts, exact, strict=True))
    assert not parts[1].grad[torch.tensor(sizes) == 0].any()


@needs_bf16
@pytest.mark.parametrize("compiled", [False, True])
def test_the_layer_in_bf16_equals_the_cpus(compiled):
    torch.manual_seed(0)
    layer, results = Mixture(64, Experts(**EXPERTS)).bfloat16(), []
    x, upstream = torch.randn(2, 300, 64).bfloat16()
    for device, dtype in (("cpu", torch.float32), ("cuda", torch.bfloat16)):
        run = torch.compile(layer, fullgraph=True) if compiled and device == "cuda" else layer
        layer.to(device, dtype)
        output, _ = run(given := x.to(device, dtype).requires_grad_())
        gradients = torch.autograd.grad(output, [given, *layer.parameters()], upstream.to(device, dtype))
        results.append([each.cpu() for each in (output, *gradients)])
    assert all(relative_error(found, expected) < 3e-2 for expected, found in zip(*results, strict=True))


def test_a_saved_mixture_gives_the_cpus_logits(tmp_path):
    model, tokens = small_mixture(), random_tokens(2, 32)
    on_gpu, _ = load_model(str(runs.write_model(tmp_path, model.shape, model)), False, "cuda", torch.float32)
    torch.testing.assert_close(on_gpu(tokens.cuda()).cpu(), model(tokens), atol=1e-3, rtol=0)


@pytest.mark.parametrize("ranks", [1, 2])
@pytest.mark.parametrize("changes", [{}, {"activation_checkpointing": True}, {"precision": "fp16"}])
def test_it_learns_and_stays_balanced(tmp_path, ranks, changes):
    if torch.cuda.device_count() < ranks:
        pytest.skip("needs two GPUs")
    data, out = runs.write_counting_run(tmp_path / "data"), tmp_path / "out"
    settings = {
        "steps": 60,
        "lr": 1e-2,
        "batch_tokens": 512,
        "model.experts": EXPERTS | {"balance_rate": 0.01},
    }
    runs.supervised(
        runs.job_for(data, out, ranks=ranks, hardware=Hardware.detect(), tune=False, **settings, **changes)
    )
    last = runs.metrics(out)[-1]
    assert last["validation_loss"] < 0.5 and last["idle_experts"] == 0 and last["expert_imbalance"] < 2
