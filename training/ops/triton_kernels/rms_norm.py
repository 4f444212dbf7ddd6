"""RMSNorm. Backward finds each row's scale again, as it reads the row anyway."""

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

from training.ops.triton_kernels.tiles import tile_of

MOST_PARTIAL_SUMS = 1024  # of the weight's gradient. A constant, so that every GPU adds in the same order


@triton.jit
def _forward(x, weight, out, count, width, eps, ROWS: tl.constexpr, COLUMNS: tl.constexpr):
    rows = tl.program_id(0).to(tl.int64) * ROWS + tl.arange(0, ROWS)[:, None]
    columns = tl.arange(0, COLUMNS)[None, :]
    places, inside = rows * width + columns, (rows < count) & (columns < width)
    values = tl.load(x + places, inside, 0.0).to(tl.float32)
    gains = tl.load(weight + columns, columns < width, 0.0).to(tl.float32)
    scales = tl.rsqrt(tl.sum(values * values, 1) / width + eps)[:, None]
    tl.store(out + places, values * scales * gains, inside)


@triton.jit
def _backward(
    x, weight, upstream, to_x, sums, count, width, eps, tiles, ROWS: tl.constexpr, COLUMNS: tl.constexpr
):
    program = tl.program_id(0).to(tl.int64)
    columns = tl.arange(0, COLUMNS)
    gains = tl.load(weight + columns, columns < width, 0.0).to(tl.float32)[None, :]
    to_weight = tl.zeros((ROWS, COLUMNS), tl.float32)
    for tile in range(tiles):
        rows = (program * tiles + tile) * ROWS + tl.arange(0, ROWS)[:, None]
        places, inside = rows * width + columns[None, :], (rows < count) & (columns[None, :] < width)
        values = tl.load(x + places, inside, 0.0).to(tl.float32)
        flowing = tl.load(upstream + places, inside, 0.0).to(tl.float32)
        scales = tl.rsqrt(tl.sum(values * values, 1) / width + eps)[:, None]
        normed = tl.where(inside, values * scales, 0.0)  # without eps, a row past the end has no finite scale
        to_weight += flowing * normed
        to_normed = flowing * gains
        along = tl.sum(to_normed * normed, 1)[:, None] / width
        tl.store(to_x + places, (to_normed - normed * along) * scales, inside)
    tl.store(sums + program * width + columns, tl.sum(to_weight, 0), columns < width)


class _RMSNorm(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, eps: float) -> Tensor:
        ctx.save_for_backward(x, weight)
        ctx.eps, width = eps, len(weight)
        out, count, tile = torch.empty_like(x), x.numel() // width, tile_of(width)
        _forward[(triton.cdiv(count, tile["ROWS"]),)](x, weight, out, count, width, eps, **tile)
        return out

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> Any:
        x, weight = ctx.saved_tensors
        width = len(weight)
        count, tile = x.numel() // width, tile_of(width)
        tiles = triton.cdiv(count, tile["ROWS"] * MOST_PARTIAL_SUMS)  # for each program
        programs = triton.cdiv(count, tile["ROWS"] * tiles)
        to_x, sums = torch.empty_like(x), x.new_empty(programs, width, dtype=torch.float32)
        tensors = x, weight, upstream.contiguous(), to_x, sums
        _backward[(programs,)](*tensors, count, width, ctx.eps, tiles, **tile)
        return to_x, sums.sum(0).to(weight.dtype), None


def rms_norm(x: Tensor, weight: Tensor, eps: float) -> Tensor:
    return _RMSNorm.apply(x.contiguous(), weight.contiguous(), float(eps))
