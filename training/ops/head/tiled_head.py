"""The summed loss on a CPU, in tiles of the vocabulary that stay in a core's cache.

Logits are taken relative to the target's in place of the largest. So a tile is done in one visit, and the
softmax's divisor goes on the narrow matrices.
"""

import math
from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor

from training.ops.head import chunked_head
from training.ops.head.chunked_head import IGNORED, SummedLoss
from training.ops.linear import product
from training.ops.op import wide

ROWS, WORDS = 256, 2048  # of a tile
_LARGEST_ODDS = 2.0**64  # against a target, which is a loss of 44 nats. More could overflow the products

Multiply = Callable[[Tensor, Tensor, Tensor, bool], Tensor]  # two matrices into a third; whether to add


def by_blas(left: Tensor, right: Tensor, into: Tensor, add: bool) -> Tensor:
    """In place, as new memory for a narrow product costs more than its arithmetic."""
    return into.addmm_(left, right, beta=int(add))


def by_onednn(left: Tensor, right: Tensor, into: Tensor, add: bool) -> Tensor:
    return (into.add_ if add else into.copy_)(product(left, right))


def suits(hidden: Tensor, _head: Tensor, _targets: Tensor) -> bool:
    return hidden.is_cpu and hidden.dtype == wide(hidden) and torch.is_grad_enabled()


def summed_loss(multiply: Multiply, hidden: Tensor, head: Tensor, targets: Tensor) -> Tensor:
    solve = partial(_loss_and_gradients, multiply)
    return SummedLoss.apply(hidden.flatten(0, -2), head, targets.flatten(), solve)


def _loss_and_gradients(
    multiply: Multiply, hidden: Tensor, head: Tensor, targets: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    scored = (targets != IGNORED).nonzero().flatten()
    losses = hidden.new_zeros(len(hidden))
    to_hidden, to_head = torch.zeros_like(hidden), torch.zeros_like(head)
    room = head.new_empty(len(head) * min(ROWS, len(scored)))
    for start in range(0, len(scored), ROWS):
        rows = scored[start : start + ROWS]
        states, at_targets = hidden[rows], (targets[rows], torch.arange(len(rows)))
        odds = room[: len(head) * len(rows)].view(len(head), len(rows))
        own, others = _fill_odds(multiply, odds, states, head, targets[rows])
        if not ((own - 1).abs() < 0.5).all() or not (others < _LARGEST_ODDS).all():
            return chunked_head.loss_and_gradients(chunked_head.picked_and_softmax, hidden, head, targets)
        losses[rows], odds[at_targets] = (others / own).log1p(), -others
        totals = (own + others)[:, None]
        shares, pulled = states / totals, states.new_zeros(states.T.shape)
        for tile, words, to_words in zip(*(part.split(WORDS) for part in (odds, head, to_head)), strict=True):
            multiply(words.T, tile, pulled, True)
            multiply(tile, shares, to_words, True)
        to_hidden[rows] = pulled.T / totals
    return losses.sum(), to_hidden, to_head


def _fill_odds(
    multiply: Multiply, odds: Tensor, states: Tensor, head: Tensor, targets: Tensor
) -> tuple[Tensor, Tensor]:
    """Each word's chance over the target's. Gives its own, 1 but for rounding, and the others' sum."""
    in_bits = states * math.log2(math.e)  # exp2 takes half of exp's time
    shift, sums = (in_bits * head[targets]).sum(1), []
    for tile, words in zip(odds.split(WORDS), head.split(WORDS), strict=True):
        sums.append(multiply(words, in_bits.T, tile, False).sub_(shift).exp2_().sum(0))
    own = odds.gather(0, targets[None])[0]
    return own, torch.stack(sums).sum(0) - own
