"""SwiGLU's gate. It keeps only its two inputs for backward, where torch keeps the SiLU too."""

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

_VALUES = 1024  # for each program


@triton.jit
def _forward(gate, up, out, count, VALUES: tl.constexpr):
    places = tl.program_id(0).to(tl.int64) * VALUES + tl.arange(0, VALUES)
    inside = places < count
    gates = tl.load(gate + places, inside, 0.0).to(tl.float32)
    ups = tl.load(up + places, inside, 0.0).to(tl.float32)
    tl.store(out + places, gates * tl.sigmoid(gates) * ups, inside)


@triton.jit
def _backward(gate, up, upstream, to_gate, to_up, count, VALUES: tl.constexpr):
    places = tl.program_id(0).to(tl.int64) * VALUES + tl.arange(0, VALUES)
    inside = places < count
    gates = tl.load(gate + places, inside, 0.0).to(tl.float32)
    ups = tl.load(up + places, inside, 0.0).to(tl.float32)
    flowing = tl.load(upstream + places, inside, 0.0).to(tl.float32)
    opened = tl.sigmoid(gates)
    tl.store(to_gate + places, opened * (1 + gates * (1 - opened)) * ups * flowing, inside)
    tl.store(to_up + places, gates * opened * flowing, inside)


def _launch(kernel: Any, *tensors: Tensor) -> None:
    count = tensors[0].numel()
    kernel[(triton.cdiv(count, _VALUES),)](*tensors, count, VALUES=_VALUES)


class _SwiGLU(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, gate: Tensor, up: Tensor) -> Tensor:
        ctx.save_for_backward(gate, up)
        _launch(_forward, gate, up, out := torch.empty_like(gate))
        return out

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> Any:
        gate, up = ctx.saved_tensors
        gradients = torch.empty_like(gate), torch.empty_like(up)
        _launch(_backward, gate, up, upstream.contiguous(), *gradients)
        return gradients


def swiglu(gate: Tensor, up: Tensor) -> Tensor:
    return _SwiGLU.apply(gate.contiguous(), up.contiguous())
