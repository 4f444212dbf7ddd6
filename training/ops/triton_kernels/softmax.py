"""The chunked head's softmax, in place: it reads the logits twice and writes them once."""

import triton
import triton.language as tl
from torch import Tensor

from training.ops.triton_kernels import WIDEST_ROW
from training.ops.triton_kernels.tiles import tile_of


@triton.jit
def _in_place(logits, picked, vocabulary, COLUMNS: tl.constexpr):
    row = tl.program_id(0).to(tl.int64)
    logits += row * vocabulary
    top = tl.full((), -3.4028234e38, tl.float32)  # finite, or a first part of all -inf would give NaN
    total = tl.full((), 0.0, tl.float32)
    for start in range(0, vocabulary, COLUMNS):
        columns = start + tl.arange(0, COLUMNS)
        part = tl.load(logits + columns, columns < vocabulary, -float("inf")).to(tl.float32)
        higher = tl.maximum(top, tl.max(part))
        total = total * tl.exp(top - higher) + tl.sum(tl.exp(part - higher))
        top = higher
    # The top is taken off first, as adding it to the logarithm would round that away.
    tl.store(picked + row, (tl.load(picked + row) - top) - tl.log(total))
    for start in range(0, vocabulary, COLUMNS):
        columns = start + tl.arange(0, COLUMNS)
        part = tl.load(logits + columns, columns < vocabulary, -float("inf")).to(tl.float32)
        tl.store(logits + columns, tl.exp(part - top) * (1 / total), columns < vocabulary)


def softmax(logits: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
    logits = logits.contiguous()
    rows, vocabulary = logits.shape
    picked = logits.gather(1, targets).float()  # by torch, which checks that each target is a token
    tile = tile_of(min(vocabulary, WIDEST_ROW // 2))
    _in_place[(rows,)](logits, picked, vocabulary, COLUMNS=tile["COLUMNS"], num_warps=tile["num_warps"])
    return picked, logits
