"""Load balancing without an auxiliary loss (arXiv 2408.15664): a bias steers tokens to underused experts."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import cast

import torch
from torch import Tensor

from training.model.feed_forward import Mixture
from training.model.llama import Block, Llama


def no_loads(model: Llama) -> Tensor | None:
    """Room for (blocks with experts, experts): the tokens that each one gets. A dense model needs none."""
    biases = _biases(model)
    return torch.zeros_like(torch.stack(biases), dtype=torch.int64) if biases else None


@contextmanager
def counting(model: Llama, loads: Tensor | None) -> Iterator[None]:
    """Forward passes in here add to `loads`."""
    rows = () if loads is None else loads.unbind()
    blocks = [cast(Block, block) for block in model.layers if isinstance(block.mlp, Mixture)]
    for block, row in zip(blocks, rows, strict=False):
        block.loads = row
    try:
        yield
    finally:
        for block in blocks:
            block.loads = None


def move_biases(model: Llama, loads: Tensor) -> None:
    assert model.shape.experts
    # In whole numbers, so that a load equal to the mean is seen to be, however large.
    signs = (loads.sum(1, keepdim=True) - loads * loads.shape[1]).sign()
    for bias, sign in zip(_biases(model), signs, strict=True):
        bias.add_(sign, alpha=model.shape.experts.balance_rate)


def balance_measures(loads: Tensor) -> dict[str, float]:
    """The busiest load over the mean, and how many experts got no token, both over all blocks."""
    imbalance = loads.max().item() * loads.numel() / max(1, loads.sum().item())
    return {"expert_imbalance": imbalance, "idle_experts": int((loads == 0).sum())}


def _biases(model: Llama) -> list[Tensor]:
    mlps = (block.mlp for block in model.layers)
    return [mlp.gate.e_score_correction_bias for mlp in mlps if isinstance(mlp, Mixture)]
