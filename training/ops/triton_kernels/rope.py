"""RoPE. Its gradient is the same turn, the other way."""

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

from training.ops.triton_kernels.tiles import tile_of


@triton.jit
def _turn(heads, cos, sin, out, count, each, tokens, half, way, ROWS: tl.constexpr, COLUMNS: tl.constexpr):
    """Of `count` heads, `each` in a row share a token. The tables repeat after `tokens`."""
    rows = tl.program_id(0).to(tl.int64) * ROWS + tl.arange(0, ROWS)[:, None]
    columns = tl.arange(0, COLUMNS)[None, :]
    inside = (rows < count) & (columns < half)
    places, angles = rows * 2 * half + columns, rows // each % tokens * half + columns
    first = tl.load(heads + places, inside, 0.0).to(tl.float32)
    second = tl.load(heads + places + half, inside, 0.0).to(tl.float32)
    cosines = tl.load(cos + angles, inside, 0.0).to(tl.float32)
    sines = tl.load(sin + angles, inside, 0.0).to(tl.float32) * way
    tl.store(out + places, first * cosines - second * sines, inside)
    tl.store(out + places + half, second * cosines + first * sines, inside)


def _turned(heads: Tensor, cos: Tensor, sin: Tensor, way: float) -> Tensor:
    heads = heads.contiguous()
    each, half = heads.shape[2], heads.shape[3] // 2
    out, count, tile = torch.empty_like(heads), heads.shape[:3].numel(), tile_of(half)
    sizes = count, each, cos.numel() // half, half
    _turn[(triton.cdiv(count, tile["ROWS"]),)](heads, cos, sin, out, *sizes, way, **tile)
    return out


class _Rope(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, heads: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
        ctx.save_for_backward(cos, sin)
        return _turned(heads, cos, sin, 1.0)

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> Any:
        cos, sin = ctx.saved_tensors
        return _turned(upstream, cos, sin, -1.0), None, None


def rope(heads: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    return _Rope.apply(heads, cos.contiguous(), sin.contiguous())
