"""The output head with its cross-entropy.

Both ops take the last states (..., width), the head (vocabulary, width) and targets (...).
"""

from functools import partial

import torch
from torch import Tensor
from torch.utils.checkpoint import checkpoint

from training.ops.head import chunked_head, tiled_head
from training.ops.head.chunked_head import IGNORED, Softmax
from training.ops.linear import suits_onednn
from training.ops.op import Op, Variant, wide

__all__ = ["IGNORED", "chunked", "summed_cross_entropy", "target_log_probs"]

LOGITS_AT_ONCE = {True: 1 << 23, False: 1 << 27}  # in the reference, by whether it is on a CPU


def _reference_log_probs(hidden: Tensor, head: Tensor, targets: Tensor) -> Tensor:
    """Each target's log-probability in float32, or 0 if it is ignored."""

    def picked(states: Tensor, known: Tensor) -> Tensor:
        return (states @ head.T).log_softmax(1, dtype=wide(head)).gather(1, known[:, None])

    rows = max(1, LOGITS_AT_ONCE[head.is_cpu] // len(head))
    parts = zip(hidden.flatten(0, -2).split(rows), targets.flatten().clamp(min=0).split(rows), strict=True)
    flat = torch.cat([checkpoint(picked, *part, use_reentrant=False) for part in parts])
    return flat.view(targets.shape).masked_fill(targets == IGNORED, 0)


def _reference_loss(hidden: Tensor, head: Tensor, targets: Tensor) -> Tensor:
    return -_reference_log_probs(hidden, head, targets).sum()


def chunked(name: str, softmax: Softmax) -> tuple[Variant, Variant]:
    """A variant of `target_log_probs`, and one of `summed_cross_entropy`."""
    return (
        Variant(name, partial(chunked_head.log_probs, softmax)),
        Variant(name, partial(chunked_head.summed_loss, softmax)),
    )


_chunked_log_probs, _chunked_loss = chunked("chunked", chunked_head.picked_and_softmax)
target_log_probs = Op("log_probs", _reference_log_probs, _chunked_log_probs)
_tiled_loss = Variant("tiled", partial(tiled_head.summed_loss, tiled_head.by_blas), tiled_head.suits)
summed_cross_entropy = Op("cross_entropy", _reference_loss, _tiled_loss, _chunked_loss)
summed_cross_entropy.offer(
    Variant(
        "tiled_onednn",
        partial(tiled_head.summed_loss, tiled_head.by_onednn),
        lambda hidden, *others: tiled_head.suits(hidden, *others) and suits_onednn(hidden),
    )
)
