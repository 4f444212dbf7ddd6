"""Seeded arguments for each op, at given sizes."""

from collections.abc import Sequence

import torch
from torch import Tensor

from training.ops.attention import Documents, attend
from training.ops.cross_entropy import IGNORED
from training.ops.experts import grouped_product
from training.ops.linear import linear
from training.ops.op import Op
from training.ops.rms_norm import rms_norm
from training.ops.rope import rope
from training.ops.swiglu import swiglu
from training.tuning.case import Case


class Draw:
    def __init__(self, seed: int, dtype: torch.dtype, device: torch.device) -> None:
        self.seed, self.dtype, self.device = seed, dtype, device
        self._generator = torch.Generator(device).manual_seed(seed)

    def attention(
        self, rows: int, time: int, heads: int, kv_heads: int, size: int, lengths: Sequence[int] | None
    ) -> Case:
        """`lengths` are the documents'. None is plain causal."""
        parts = (self.values(rows, time, count, size) for count in (heads, kv_heads, kv_heads))
        return Case(attend, (*parts, lengths and Documents.of(lengths, self.device, time)), self.seed)

    def rms_norm(self, rows: int, time: int, width: int, eps: float) -> Case:
        return Case(rms_norm, (self.values(rows, time, width), self.values(width), eps), self.seed)

    def rope(self, rows: int, time: int, heads: int, size: int) -> Case:
        angles = 100 * self._normal(rows, time, 1, size // 2)
        return Case(rope, (self.values(rows, time, heads, size), angles.cos(), angles.sin()), self.seed)

    def swiglu(self, *sizes: int) -> Case:
        return Case(swiglu, (self.values(*sizes), self.values(*sizes)), self.seed)

    def linear(self, rows: int, time: int, inputs: int, outputs: int) -> Case:
        weight = self.values(outputs, inputs, scale=inputs**-0.5)
        return Case(linear, (self.values(rows, time, inputs), weight), self.seed)

    def head(self, op: Op, rows: int, time: int, width: int, vocabulary: int) -> Case:
        """For either op of `cross_entropy`."""
        targets = torch.randint(vocabulary, (rows, time), generator=self._generator, device=self.device)
        targets[self._normal(rows, time) > 1.5] = IGNORED
        head = self.values(vocabulary, width, scale=width**-0.5)
        return Case(op, (self.values(rows, time, width), head, targets), self.seed)

    def grouped_product(self, group_rows: Sequence[int], inputs: int, outputs: int) -> Case:
        weights = self.values(len(group_rows), outputs, inputs, scale=inputs**-0.5)
        ends = torch.tensor(group_rows, device=self.device).cumsum(0, dtype=torch.int32)
        return Case(grouped_product, (self.values(sum(group_rows), inputs), weights, ends), self.seed)

    def values(self, *sizes: int, scale: float = 1.0) -> Tensor:
        return self._normal(*sizes).mul_(scale).to(self.dtype).requires_grad_()

    def _normal(self, *sizes: int) -> Tensor:
        return torch.randn(sizes, generator=self._generator, device=self.device)
