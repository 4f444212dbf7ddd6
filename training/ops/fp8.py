"""A linear layer whose three products take FP8, with one scale a tensor, found anew in every call.

Values are E4M3, and gradients E5M2 for its range. The weights stay as they are.
"""

from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import pad

from training.ops.op import Kernel

VALUES, GRADIENTS = torch.float8_e4m3fn, torch.float8_e5m2
_MULTIPLE = 16  # of the sizes of a product's second matrix
_SMALLEST_SCALE = torch.finfo(torch.float32).tiny  # so that zeros are not divided by zero


@torch.compiler.assume_constant_result
def has_fp8() -> bool:
    """From the RTX 4090 and the H100 on."""
    return torch.cuda.is_available() and torch.cuda.get_device_capability() >= (8, 9)


def takes(x: Tensor, weight: Tensor) -> bool:
    """Not a pass without gradients: a sampler's few rows would gain less than the casts cost."""
    aligned = weight.shape[0] % _MULTIPLE == 0 and weight.shape[1] % _MULTIPLE == 0
    return aligned and torch.is_grad_enabled() and x.dtype != torch.float64 and x.numel() > 0


def suits(x: Tensor, weight: Tensor) -> bool:
    return x.is_cuda and has_fp8() and takes(x, weight)


def aligned_linear(rows: Tensor, weight: Tensor) -> Tensor:
    return _Linear.apply(rows, weight)


def fp8_linear(x: Tensor, weight: Tensor, multiply: Kernel = aligned_linear) -> Tensor:
    """`multiply` may be compiled. It then needs one graph for each shape of weight, whatever the tokens."""
    rows = x.flatten(0, -2)
    tokens = rows.shape[0]
    if tokens % _MULTIPLE:  # the weight's gradient is a sum over them
        rows = pad(rows, (0, 0, 0, _MULTIPLE - tokens % _MULTIPLE))
    if not torch.compiler.is_compiling():
        torch._dynamo.maybe_mark_dynamic(rows, 0)
    return multiply(rows, weight)[:tokens].unflatten(0, x.shape[:-1])


class _Linear(torch.autograd.Function):
    """Backward casts the weight again: a kept copy would be whole on every rank, though FSDP shards it."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor) -> Tensor:
        x_scale, weight_scale = _scale_of(x, VALUES), _scale_of(weight, VALUES)
        narrow = _cast(x, x_scale, VALUES)
        ctx.save_for_backward(narrow, x_scale, weight, weight_scale)
        return _product(narrow, x_scale, _cast(weight, weight_scale, VALUES), weight_scale, x.dtype)

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> Any:
        x, x_scale, weight, weight_scale = ctx.saved_tensors
        scale = _scale_of(upstream, GRADIENTS)
        flowing = _cast(upstream, scale, GRADIENTS)
        return (
            _product(flowing, scale, _cast(weight.T, weight_scale, VALUES), weight_scale, upstream.dtype),
            _product(flowing.T, scale, x.T, x_scale, upstream.dtype),
        )


def _scale_of(matrix: Tensor, dtype: torch.dtype) -> Tensor:
    """An inf or a NaN spoils it, and so the product: none is hidden."""
    return (matrix.abs().amax().float() / torch.finfo(dtype).max).clamp(min=_SMALLEST_SCALE)


def _cast(matrix: Tensor, scale: Tensor, dtype: torch.dtype) -> Tensor:
    largest = torch.finfo(dtype).max
    return (matrix.float() / scale).clamp(-largest, largest).to(dtype)


def _product(left: Tensor, left_scale: Tensor, right: Tensor, scale: Tensor, dtype: torch.dtype) -> Tensor:
    """`left @ right.T`. A GPU wants the summed dimension to be the contiguous one of both."""
    return torch._scaled_mm(left.contiguous(), right.contiguous().T, left_scale, scale, out_dtype=dtype)
