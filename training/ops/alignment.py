"""Library kernels read rows 16 bytes at a time. Given other strides, they raise or fault."""

from typing import Any

import torch
from torch import Tensor

from training.ops.op import Kernel

ALIGNMENT = 16  # bytes


def call_aligned(kernel: Kernel, *tensors: Tensor) -> Tensor:
    """Copies only a tensor, or an upstream gradient, that needs it. The model's own do not."""
    return _AlignedGradient.apply(kernel(*map(_aligned, tensors)))


def _aligned(tensor: Tensor) -> Tensor:
    unit = ALIGNMENT // tensor.element_size()
    *outer, inner = tensor.stride()
    offset = 0 if torch.compiler.is_compiling() else tensor.storage_offset()
    if inner == 1 and offset % unit == 0 and all(stride > 0 and stride % unit == 0 for stride in outer):
        return tensor
    return tensor.clone(memory_format=torch.contiguous_format)


class _AlignedGradient(torch.autograd.Function):
    @staticmethod
    def forward(_ctx: Any, output: Tensor) -> Tensor:
        return output.view_as(output)

    @staticmethod
    def backward(_ctx: Any, upstream: Tensor) -> Any:
        return _aligned(upstream)
