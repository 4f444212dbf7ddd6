"""Matrix products. For float32 on a CPU, `@` calls MKL, which on some AMD cores has half oneDNN's speed."""

from typing import Any

import torch
from torch import Tensor, nn

from training.ops.op import Op, Variant

_HAS_ONEDNN = torch.backends.mkldnn.is_available() and torch.backends.mkl.is_available()


class Linear(nn.Linear):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__(inputs, outputs, bias=False)

    def forward(self, x: Tensor) -> Tensor:
        return linear(x, self.weight)


def product(left: Tensor, right: Tensor) -> Tensor:
    """Of two matrices, with no gradient."""
    if suits_onednn(left):
        return torch.ops.mkldnn._linear_pointwise(left, right.T, None, "none", [], "")
    return left @ right


def suits_onednn(tensor: Tensor) -> bool:
    """Inductor cannot lower its call."""
    is_plain = tensor.is_cpu and tensor.dtype == torch.float32
    return _HAS_ONEDNN and is_plain and not torch.compiler.is_compiling()


class _Linear(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor) -> Tensor:
        ctx.save_for_backward(x, weight)
        return product(x, weight.T)

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> Any:
        x, weight = ctx.saved_tensors
        return product(upstream, weight), product(upstream.T, x)


def _reference(x: Tensor, weight: Tensor) -> Tensor:
    """Of (..., inputs) and (outputs, inputs)."""
    return nn.functional.linear(x, weight)


def _by_onednn(x: Tensor, weight: Tensor) -> Tensor:
    return _Linear.apply(x.flatten(0, -2), weight).unflatten(0, x.shape[:-1])


linear = Op("linear", _reference, Variant("onednn", _by_onednn, lambda x, _: suits_onednn(x)))
