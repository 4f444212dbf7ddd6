"""The mixture of experts against a plain loop, arithmetic and Sarvam's figures."""

import pytest
import torch
from hypothesis import example, given, settings
from hypothesis import strategies as st
from torch.nn.functional import silu

from core.errors import UsageError
from tests.training.mixtures import EXPERTS, small_mixture
from tests.training.models import random_tokens
from training.config.presets import load_settings
from training.launch.hardware import Hardware
from training.launch.memory import Memory
from training.model.balance import balance_measures, move_biases
from training.model.cache import KVCache
from training.model.feed_forward import Mixture
from training.model.hub_weights import parameter_sizes
from training.model.llama import Llama
from training.model.shape import Experts, RewardShape, Shape, ValueShape
from training.ops import experts as ops

SIZES = st.sampled_from([1, 3, 4, 7, 8, 16])  # multiples of 4 take torch's kernel, and the rest the loop


def token_by_token(layer, experts, x):
    """DeepSeek-V3's equations 12 to 16."""

    def swiglu(module, token, number=0, count=1):
        gate, up, down = (matrix.weight.chunk(count)[number] for matrix in module.children())
        return down @ (silu(gate @ token) * (up @ token))

    outputs, loads = [], [0] * experts.count
    for token in x:
        scores = (layer.gate.weight @ token).sigmoid()
        picks = (scores + layer.gate.e_score_correction_bias).argsort()[-experts.per_token :].tolist()
        total = sum(scores[picks]) if len(picks) > 1 else 1
        output = swiglu(layer.shared_experts, token) if experts.shared else 0
        for pick in picks:
            answer = swiglu(layer.experts, token, pick, experts.count)
            output = output + experts.scale * scores[pick] / total * answer
            loads[pick] += 1
        outputs.append(output)
    return torch.stack(outputs), loads


@settings(max_examples=40)
@given(st.integers(1, 13), SIZES, SIZES, st.integers(2, 9), st.integers(1, 4), st.integers(0, 2))
@example(1, 8, 4, 9, 2, 1)  # seven experts get no token
@example(2, 7, 3, 9, 1, 0)
def test_the_layer_equals_a_plain_loop_forward_and_backward(tokens, width, hidden, count, per_token, shared):
    torch.manual_seed(tokens)
    experts = Experts(
        count=count, per_token=min(per_token, count), ffn_width=hidden, shared=shared, scale=2.5
    )
    layer = Mixture(width, experts)
    layer.gate.e_score_correction_bias.normal_(0, 0.3)
    x, upstream = torch.randn(tokens, width, requires_grad=True), torch.randn(tokens, width)

    (found, loads), (expected, counted) = layer(x), token_by_token(layer, experts, x)

    assert loads.tolist() == counted
    torch.testing.assert_close(found, expected)
    inputs = [x, *layer.parameters()]
    torch.testing.assert_close(*(torch.autograd.grad(each, inputs, upstream) for each in (found, expected)))


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float16])
@pytest.mark.parametrize("product", [ops.fused_product, ops.looped_product])
def test_each_product_gives_every_row_its_experts_matrix(product, dtype):
    """Small whole numbers, which every type holds exactly. Experts 0, 2 and 4 are idle."""
    torch.manual_seed(0)
    rows, weights, upstream = (torch.randint(-2, 3, size).to(dtype) for size in [(5, 8), (5, 16, 8), (5, 16)])
    inputs = rows.requires_grad_(), weights.requires_grad_()

    found = product(rows, weights, torch.tensor([0, 3, 3, 5, 5], dtype=torch.int32))
    expected = (weights[[1, 1, 1, 3, 3]] * rows[:, None]).sum(2)

    assert torch.equal(found, expected)
    assert all(map(torch.equal, *(torch.autograd.grad(each, inputs, upstream) for each in (found, expected))))


def test_what_a_kernel_leaves_in_an_idle_experts_gradient_is_cleared():
    weights, left = torch.ones(2, 1, 1, requires_grad=True), torch.tensor([3, torch.nan]).view(2, 1, 1)
    ops._ZeroIfIdle.apply(weights, torch.tensor([False, True])).backward(left)
    assert weights.grad.flatten().tolist() == [3, 0]


def test_loads_move_the_bias_towards_the_mean_even_in_bf16():
    model = small_mixture(count=3, dense_layers=1)
    model.layers[1].mlp.gate.e_score_correction_bias.fill_(0.501)
    model.to(torch.bfloat16)
    loads = torch.tensor([[6, 2, 4]])

    move_biases(model, loads)
    move_biases(model, loads + 2**40)

    assert model.layers[1].mlp.gate.e_score_correction_bias.tolist() == pytest.approx([0.499, 0.503, 0.501])
    assert balance_measures(torch.tensor([[6, 2, 4], [0, 9, 3]])) == {
        "expert_imbalance": 2.25,
        "idle_experts": 1,
    }


def test_cached_passes_give_the_logits_of_one():
    model, tokens, cache = small_mixture(), random_tokens(3, 12), KVCache(12)
    parts = [model(part, cache=cache) for part in tokens.split([7, 3, 1, 1], 1)]
    torch.testing.assert_close(torch.cat(parts, 1), model(tokens), atol=1e-4, rtol=0)


@pytest.mark.parametrize("kind", [Shape, RewardShape, ValueShape])
@pytest.mark.parametrize("changes", [{}, {"shared": 0, "dense_layers": 1}, {"shared": 2}])
def test_the_arithmetic_counts_what_is_built(kind, changes):
    model = small_mixture(kind, **changes)
    shape, idle = model.shape, (5 - 2) * 3 * 64 * 16 * (2 - changes.get("dense_layers", 0))
    assert shape.parameters == sum(parameter.numel() for parameter in model.parameters())
    assert shape.active_parameters == shape.parameters - idle
    assert shape.flops_per_token(0) == 6 * (shape.active_parameters - model.embed_tokens.weight.numel())
    assert parameter_sizes(shape) == {name: value.shape for name, value in model.state_dict().items()}


def test_sarvam_30b_has_its_published_sizes_without_the_embedding_and_head():
    """Its heads are those of transformers' SarvamMoEConfig."""
    experts = Experts(count=128, per_token=6, ffn_width=1024, shared=1, dense_layers=1)
    heads = {"heads": 64, "kv_heads": 4, "head_size": 64}
    shape = Shape(layers=19, width=4096, ffn_width=8192, vocab_size=262_144, experts=experts, **heads)
    tables = 2 * 262_144 * 4096
    assert shape.parameters - tables == pytest.approx(30e9, abs=0.05e9)
    assert shape.active_parameters - tables == pytest.approx(2.4e9, abs=0.05e9)


def test_a_dense_models_settings_do_not_name_experts():
    """Or the fingerprints of runs and models would change."""
    assert "experts" not in load_settings("pretrain", "tiny", {}).model_dump(mode="json")["model"]


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"per_token": 9}, r"per_token \(9\) cannot exceed count \(8\)"),
        ({"dense_layers": 2}, r"dense_layers \(2\) must be below layers \(2\)"),
        ({"count": 10**9}, "experts.count"),
        ({"cont": 4}, "count"),
    ],
)
def test_impossible_experts_are_refused(changes, cause):
    with pytest.raises(UsageError, match=cause):
        load_settings("pretrain", "tiny-moe", {"model.experts": changes})


@pytest.mark.parametrize(("precision", "dtype"), [("fp32", torch.float32), ("bf16", torch.bfloat16)])
def test_the_memory_estimate_grows_with_experts_as_autograds_store_does(precision, dtype):
    def saved_and_estimated(experts):
        changes = {"model.layers": 1, "model.experts": experts, "precision": precision, "compile": False}
        given = load_settings("pretrain", "tiny", changes)
        model, held = Llama(given.model.fitting(256)).to(dtype), {}

        def note(tensor):
            held[tensor.untyped_storage().data_ptr()] = tensor.untyped_storage().nbytes()
            return tensor

        with torch.autograd.graph.saved_tensors_hooks(note, lambda tensor: tensor):
            model(random_tokens(8, 32))
        weights = sum(parameter.nbytes for parameter in model.parameters())
        estimate = Memory.of(model.shape, given, Hardware("cuda", "GPU", 1, 1), 1).per_token
        return (sum(held.values()) - weights) / 256, estimate / 3  # two more blocks' worth are at work

    dense, mixed = saved_and_estimated(None), saved_and_estimated(EXPERTS | {"per_token": 4, "ffn_width": 96})
    assert mixed[1] - dense[1] == pytest.approx(mixed[0] - dense[0], rel=0.05)
