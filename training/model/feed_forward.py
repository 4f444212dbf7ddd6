"""A block's second half: one SwiGLU, or a mixture of them."""

from collections.abc import Callable
from typing import Self

import torch
from torch import Tensor, nn
from torch.nn.functional import linear

from training.model.shape import Experts
from training.ops.experts import collect, group_sizes, grouped_product, spread
from training.ops.linear import Linear
from training.ops.swiglu import swiglu


class SwiGLU(nn.Module):
    def __init__(self, width: int, hidden: int) -> None:
        super().__init__()
        self.gate_proj = Linear(width, hidden)
        self.up_proj = Linear(width, hidden)
        self.down_proj = Linear(hidden, width)

    def forward(self, x: Tensor) -> Tensor:
        return self.down_proj(swiglu(self.gate_proj(x), self.up_proj(x)))


class StackedLinear(nn.Linear):
    """The experts' matrices, one below the other.

    As one matrix they shard evenly over any number of ranks, and an idle expert still has a gradient: zero.
    """

    def __init__(self, count: int, inputs: int, outputs: int) -> None:
        super().__init__(inputs, count * outputs, bias=False)

    def forward(self, rows: Tensor, ends: Tensor) -> Tensor:  # type: ignore[override]
        return grouped_product(rows, self.weight.unflatten(0, (len(ends), -1)), ends)


class StackedSwiGLU(nn.Module):
    def __init__(self, count: int, width: int, hidden: int) -> None:
        super().__init__()
        self.gate_proj = StackedLinear(count, width, hidden)
        self.up_proj = StackedLinear(count, width, hidden)
        self.down_proj = StackedLinear(count, hidden, width)

    def forward(self, rows: Tensor, ends: Tensor, weights: Tensor) -> Tensor:
        """A row's weight is applied where it is narrowest."""
        hidden = swiglu(self.gate_proj(rows, ends), self.up_proj(rows, ends))
        return self.down_proj(hidden * weights[:, None].to(hidden.dtype), ends)


class Router(nn.Linear):
    e_score_correction_bias: Tensor

    def __init__(self, width: int, experts: Experts) -> None:
        super().__init__(width, experts.count, bias=False)
        self.experts = experts
        self.register_buffer("e_score_correction_bias", torch.zeros(experts.count, dtype=torch.float32))

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:  # type: ignore[override]
        """Each token's experts and their weights, both (tokens, per_token). The bias only picks."""
        scores = linear(x.float(), self.weight.float()).sigmoid()
        picks = (scores.detach() + self.e_score_correction_bias).topk(self.experts.per_token).indices
        weights = scores.gather(1, picks)
        if self.experts.normalised:
            weights = weights / (weights.sum(1, keepdim=True) + 1e-20)
        return picks, weights * self.experts.scale

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Self:
        """A cast spares the bias: in bf16, 0.5 + 0.001 is 0.5."""
        exact = self.e_score_correction_bias
        super()._apply(fn, recurse)
        if self.e_score_correction_bias.dtype != exact.dtype:
            self.e_score_correction_bias = exact.to(self.e_score_correction_bias.device)
        return self


class Mixture(nn.Module):
    def __init__(self, width: int, experts: Experts) -> None:
        super().__init__()
        self.gate = Router(width, experts)
        self.experts = StackedSwiGLU(experts.count, width, experts.ffn_width)
        self.shared_experts = SwiGLU(width, experts.shared * experts.ffn_width) if experts.shared else None

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """The output, and how many tokens each expert got. None is dropped, however uneven that is."""
        tokens = x.flatten(0, -2)
        picks, weights = self.gate(tokens)
        chosen, order = picks.flatten().sort(stable=True)
        numbers = torch.arange(self.gate.out_features, device=x.device)
        ends = torch.searchsorted(chosen, numbers, right=True, out_int32=True)
        owners, places = order // picks.shape[1], order.argsort().view(picks.shape)
        answers = self.experts(spread(tokens, owners, places), ends, weights.flatten()[order])
        mixed = collect(answers, owners, places).view(x.shape)
        if self.shared_experts:
            mixed = mixed + self.shared_experts(x)
        return mixed, group_sizes(ends)
