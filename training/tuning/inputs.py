"""Seeded arguments for each op, at given sizes: ordinary ones, with a few rows that expose faults."""

from collections.abc import Sequence

import torch
from torch import Tensor

from training.ops.attention import Documents, attend
from training.ops.experts import grouped_product
from training.ops.head.cross_entropy import IGNORED
from training.ops.linear import linear
from training.ops.op import Op
from training.ops.rms_norm import rms_norm
from training.ops.rope import rope
from training.ops.swiglu import swiglu
from training.tuning.case import Case

_TINY = 1e-3  # a mean square of 1e-6, beside which a norm's eps counts
_PAST_EXP = 60  # logits of this spread overflow an exp that did not subtract their largest
_PAST_SQUARE = 300  # the square of this overflows fp16


class Draw:
    def __init__(self, seed: int, dtype: torch.dtype, device: torch.device) -> None:
        self.seed, self.dtype, self.device = seed, dtype, device
        self._generator = torch.Generator(device).manual_seed(seed)

    def attention(
        self, rows: int, time: int, heads: int, kv_heads: int, size: int, lengths: Sequence[int] | None
    ) -> Case:
        """`lengths` are the documents'. None is plain causal."""
        query = self.tokens(rows, time, heads, size, large=_PAST_EXP)
        key, value = self.values(rows, time, kv_heads, size), self.values(rows, time, kv_heads, size)
        mask = Documents.of(lengths, self.device, time) if lengths else None
        return Case(attend, (query, key, value, mask), self.seed)

    def rms_norm(self, rows: int, time: int, width: int, eps: float) -> Case:
        x = self.tokens(rows, time, width, large=_PAST_SQUARE)
        return Case(rms_norm, (x, self.values(width), eps), self.seed)

    def rope(self, rows: int, time: int, heads: int, size: int) -> Case:
        angles = 100 * self._normal(rows, time, 1, size // 2)
        return Case(rope, (self.tokens(rows, time, heads, size), angles.cos(), angles.sin()), self.seed)

    def swiglu(self, *sizes: int) -> Case:
        return Case(swiglu, (self.tokens(*sizes, large=_PAST_EXP), self.values(*sizes)), self.seed)

    def linear(self, rows: int, time: int, inputs: int, outputs: int) -> Case:
        weight = self.values(outputs, inputs, scale=inputs**-0.5)
        return Case(linear, (self.tokens(rows, time, inputs), weight), self.seed)

    def head(self, op: Op, rows: int, time: int, width: int, vocabulary: int) -> Case:
        """For either op of `cross_entropy`."""
        targets = torch.randint(vocabulary, (rows, time), generator=self._generator, device=self.device)
        targets[self._normal(rows, time) > 1.5] = IGNORED
        targets[0, 0], targets[-1, -1] = 0, vocabulary - 1
        head = self.values(vocabulary, width, scale=width**-0.5)
        hidden = self.tokens(rows, time, width, large=2)
        if time >= 4:  # sure and right: a huge loss would drown the others, or send a kernel down a rare path
            sure = hidden.detach()[-1, -2].mul_(_PAST_EXP)
            targets[-1, -2] = (head.detach() @ sure).argmax()
        return Case(op, (hidden, head, targets), self.seed)

    def grouped_product(self, group_rows: Sequence[int], inputs: int, outputs: int) -> Case:
        weights = self.values(len(group_rows), outputs, inputs, scale=inputs**-0.5)
        ends = torch.tensor(group_rows, device=self.device).cumsum(0, dtype=torch.int32)
        return Case(grouped_product, (self.tokens(sum(group_rows), inputs), weights, ends), self.seed)

    def tokens(self, *sizes: int, large: float = 8) -> Tensor:
        """With a row of zeros, a tiny row and a large one. That is the last, so a lost tile shows in sums."""
        tokens = self.values(*sizes)
        rows = tokens.detach().view(-1, sizes[-1])
        if len(rows) >= 4:
            rows[len(rows) // 4].zero_()
            rows[len(rows) // 2].mul_(_TINY)
            rows[-1].mul_(large)
        return tokens

    def values(self, *sizes: int, scale: float = 1.0) -> Tensor:
        return self._normal(*sizes).mul_(scale).to(self.dtype).requires_grad_()

    def _normal(self, *sizes: int) -> Tensor:
        return torch.randn(sizes, generator=self._generator, device=self.device)
