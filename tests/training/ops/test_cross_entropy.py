import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.nn.functional import cross_entropy
from torch.utils._python_dispatch import TorchDispatchMode

from training.ops.head import chunked_head, tiled_head
from training.ops.head import cross_entropy as op


@settings(max_examples=25)
@given(rows=st.integers(1, 600), vocabulary=st.integers(1, 40), seed=st.integers(0, 99))
@pytest.mark.parametrize("summed", [None, "chunked", "tiled", "reference"])
def test_values_and_gradients_equal_torchs(summed, rows, vocabulary, seed):
    torch.manual_seed(seed)
    hidden, head = (torch.randn(n, 8, dtype=torch.float64, requires_grad=True) for n in (rows, vocabulary))
    targets = torch.randint(vocabulary, (rows,)).masked_fill(torch.rand(rows) < 0.3, op.IGNORED)
    weights = torch.full((rows,), 0.7, dtype=torch.float64) if summed else torch.randn(rows).double()
    expected = (cross_entropy(hidden @ head.T, targets, reduction="none") * weights).sum()
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(chunked_head.LOGITS_AT_ONCE, "cpu", 1)
        patch.setattr(tiled_head, "WORDS", 16)
        if summed:
            found = 0.7 * op.summed_cross_entropy.variants[summed].run(hidden, head, targets)
        else:
            found = -(op.target_log_probs(hidden, head, targets) * weights).sum()
        gradients = torch.autograd.grad(found, (hidden, head))
    torch.testing.assert_close(found, expected)
    torch.testing.assert_close(gradients, torch.autograd.grad(expected, (hidden, head)))


def test_gradients_equal_central_differences():
    torch.manual_seed(0)
    parts = [torch.randn(n, 3, dtype=torch.float64, requires_grad=True) for n in (4, 5)]
    targets = torch.tensor([0, op.IGNORED, 4, 4])
    assert torch.autograd.gradcheck(op.target_log_probs, (*parts, targets), eps=1e-6)


def test_a_second_backward_pass_is_refused_and_not_scaled_twice():
    hidden, head = (torch.randn(n, 3, requires_grad=True) for n in (4, 5))
    loss = 2 * op.summed_cross_entropy(hidden, head, torch.tensor([0, 1, 4, 4]))
    loss.backward(retain_graph=True)
    with pytest.raises(RuntimeError, match="inplace"):
        loss.backward()


def test_the_summed_loss_of_a_target_far_below_the_best():
    """The odds against it are e^2000, which no float holds."""
    head = torch.tensor([[0.0], [1000.0], [-1000.0]], requires_grad=True)
    loss = op.summed_cross_entropy(torch.ones(1, 1), head, torch.tensor([2]))
    loss.backward()
    assert loss.item() == 2000 and head.grad.flatten().tolist() == [0, 1, -1]


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16])
def test_logits_whose_exponentials_overflow(dtype):
    """The log-sum-exps are 1001.40761 and 1000."""
    head = torch.tensor([[1000, 0], [1001, 1000], [999, -1000]], dtype=dtype)
    hidden = torch.eye(2, dtype=dtype, requires_grad=True)
    log_probs = op.target_log_probs(hidden, head, torch.tensor([0, 2]))
    log_probs.sum().backward()
    assert log_probs.dtype == torch.float32 and log_probs.tolist() == pytest.approx(
        [-1.40761, -2000], abs=1e-4
    )
    assert hidden.grad.isfinite().all()


def test_a_confident_prediction_keeps_its_gradient_in_bf16():
    """p = 1 / (1 + e^-8) rounds to 1 in bf16, and p - 1 would then be 0."""
    head = torch.tensor([[8.0], [0.0]], dtype=torch.bfloat16, requires_grad=True)
    op.summed_cross_entropy(torch.ones(1, 1, dtype=torch.bfloat16), head, torch.tensor([0])).backward()
    assert head.grad.flatten().tolist() == pytest.approx([-3.3535e-4, 3.3535e-4], rel=0.01)


@pytest.mark.parametrize("function", [op.summed_cross_entropy, op.target_log_probs])
def test_no_tensor_holds_all_logits(function):
    sizes = []

    class Sizes(TorchDispatchMode):
        def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
            result = operation(*args, **(kwargs or {}))
            sizes.append(result.numel() if isinstance(result, torch.Tensor) else 0)
            return result

    hidden, head = (torch.randn(n, 4, requires_grad=True) for n in (2048, 8192))
    with Sizes():
        function(hidden, head, torch.randint(8192, (2048,))).sum().backward()
    assert 8192 * 4 < max(sizes) <= 2048 * 8192 / 8
