"""Calls that the fuzzer once found wrong."""

import torch

from training.ops.attention import attend
from training.ops.experts import fused_product


def test_queries_after_a_past_see_all_of_it():
    """With equal scores, each query gives the mean of the values that it sees."""
    value = torch.arange(5.0).view(1, 5, 1, 1)
    mixed = attend(torch.zeros(1, 2, 1, 1), torch.zeros_like(value), value, None)
    assert mixed.flatten().tolist() == [1.5, 2.0]


def test_a_query_masked_by_the_least_float_shares_its_gradient_among_the_values():
    value = torch.ones(1, 4, 1, 8, requires_grad=True)
    mask = torch.full((1, 1, 1, 4), torch.finfo(torch.float32).min)
    attend(torch.zeros(1, 1, 1, 8), torch.zeros(1, 4, 1, 8), value, mask).sum().backward()
    torch.testing.assert_close(value.grad, torch.full_like(value, 1 / 4))


def test_the_grouped_product_takes_any_strides_and_the_gradient_of_a_sum():
    rows, weights = torch.ones(3, 9)[:, :4], torch.ones(2, 4, 4, requires_grad=True)
    fused_product(rows, weights, torch.tensor([1, 3], dtype=torch.int32)).sum().backward()
    assert weights.grad[:, 0, 0].tolist() == [1, 2]
