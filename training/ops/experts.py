"""Copy tokens to their experts, apply each expert's matrix to its own run of rows, and add the results up."""

from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import grouped_mm, linear

from training.ops.alignment import ALIGNMENT, call_aligned
from training.ops.attention import before_ampere
from training.ops.op import Op, Variant

_MOST_GROUPS = 1023  # in torch's GPU kernel


def group_sizes(ends: Tensor) -> Tensor:
    return ends.diff(prepend=ends.new_zeros(1))


@torch.compiler.disable  # the lengths differ in every batch
def looped_product(rows: Tensor, weights: Tensor, ends: Tensor) -> Tensor:
    """`rows` (n, inputs) are sorted by expert, and `weights` are (experts, outputs, inputs).

    `ends` (experts,) int32 says where each expert's rows stop. The last is n, and an expert may have none.
    """
    parts = zip(rows.split(group_sizes(ends).tolist()), weights.unbind(), strict=True)
    return torch.cat([linear(part, weight) for part, weight in parts if len(part)])


def can_fuse(weights: Tensor) -> bool:
    aligned = not any(size * weights.element_size() % ALIGNMENT for size in weights.shape[1:])
    if not aligned or len(weights) > _MOST_GROUPS or (weights.is_cuda and before_ampere()):
        return False
    if torch.compiler.is_compiling():  # torch traces no other type
        return weights.dtype == torch.bfloat16
    return weights.dtype != torch.float64


def fused_product(rows: Tensor, weights: Tensor, ends: Tensor) -> Tensor:
    """One kernel for bf16 from the H100 on. Elsewhere torch loops over the experts, in C++."""
    if weights.requires_grad and not weights.is_cpu:
        weights = _ZeroIfIdle.apply(weights, group_sizes(ends) == 0)
    return call_aligned(lambda left, right: grouped_mm(left, right.mT, offs=ends.contiguous()), rows, weights)


grouped_product = Op(
    "grouped_product", looped_product, Variant("library", fused_product, lambda _, w, __: can_fuse(w))
)


class _ZeroIfIdle(torch.autograd.Function):
    """On a B200, an idle expert's gradient is whatever the memory held (PyTorch's issue 172439)."""

    @staticmethod
    def forward(ctx: Any, weights: Tensor, idle: Tensor) -> Tensor:
        ctx.save_for_backward(idle)
        return weights.view_as(weights)

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> Any:
        return upstream.masked_fill(ctx.saved_tensors[0][:, None, None], 0), None


def spread(tokens: Tensor, owners: Tensor, places: Tensor) -> Tensor:
    """A row for each of `owners`, which name tokens. `places` (tokens, copies) name each token's rows."""
    return _Move.apply(tokens, owners, places)


def collect(rows: Tensor, owners: Tensor, places: Tensor) -> Tensor:
    """The sum of each token's rows."""
    return _Move.apply(rows, places, owners)


class _Move(torch.autograd.Function):
    """Each way is the other's gradient. Autograd's own would scatter, which a GPU adds in no fixed order."""

    @staticmethod
    def forward(ctx: Any, rows: Tensor, there: Tensor, back: Tensor) -> Tensor:
        ctx.save_for_backward(back)
        return _gathered(rows, there)

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> Any:
        return _gathered(upstream, ctx.saved_tensors[0]), None, None


def _gathered(rows: Tensor, index: Tensor) -> Tensor:
    taken = rows.index_select(0, index.flatten())
    return taken if index.dim() == 1 else taken.unflatten(0, index.shape).sum(1)
