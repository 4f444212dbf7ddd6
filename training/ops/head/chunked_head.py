"""The output head and its softmax together, a few rows at a time, so that all logits never exist at once."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import torch
from torch import Tensor

from training.ops.linear import product
from training.ops.op import wide

IGNORED = -100  # a target that is not scored
LOGITS_AT_ONCE = {"cpu": 1 << 21, "cuda": 1 << 29}  # a CPU's stay in its cache; a GPU needs large products
FEWEST_ROWS = 128  # with fewer, passing over the head's gradient would cost more than the products

# From logits (rows, vocabulary), which it may overwrite, and targets (rows, 1): the targets'
# log-probabilities (rows, 1) in float32 or wider, and all probabilities in the logits' type.
Softmax = Callable[[Tensor, Tensor], tuple[Tensor, Tensor]]


def log_probs(softmax: Softmax, hidden: Tensor, head: Tensor, targets: Tensor) -> Tensor:
    """Backward computes the logits again."""
    flat = _LogProbs.apply(hidden.flatten(0, -2), head, targets.flatten(), softmax)
    return flat.view(targets.shape).masked_fill(targets == IGNORED, 0)


def summed_loss(softmax: Softmax, hidden: Tensor, head: Tensor, targets: Tensor) -> Tensor:
    """As rows weigh the same, one pass gives the gradient too."""
    if not torch.is_grad_enabled():
        return -log_probs(softmax, hidden, head, targets).sum()
    solve = partial(loss_and_gradients, softmax)
    return SummedLoss.apply(hidden.flatten(0, -2), head, targets.flatten(), solve)


class _LogProbs(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, hidden: Tensor, head: Tensor, targets: Tensor, softmax: Softmax) -> Tensor:
        ctx.save_for_backward(hidden, head, targets)
        ctx.softmax = softmax
        known = targets.clamp(min=0)[:, None]
        parts = [softmax(product(hidden[rows], head.T), known[rows])[0] for rows in _chunks(hidden, head)]
        return torch.cat(parts)

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> Any:
        hidden, head, targets = ctx.saved_tensors
        _, to_hidden, to_head = loss_and_gradients(ctx.softmax, hidden, head, targets, -upstream[:, 0])
        return to_hidden, to_head.to(head.dtype), None, None


class SummedLoss(torch.autograd.Function):
    """Backward scales the gradients in place, as the head's is large. So torch refuses a second one."""

    @staticmethod
    def forward(ctx: Any, hidden: Tensor, head: Tensor, targets: Tensor, solve: Callable[..., Any]) -> Tensor:
        loss, to_hidden, to_head = solve(hidden, head, targets)
        ctx.save_for_backward(to_hidden, to_head)
        return loss

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> Any:
        to_hidden, to_head = ctx.saved_tensors
        narrow = to_hidden.dtype  # fp16 could not hold the upstream factor itself
        return (to_hidden * upstream[None]).to(narrow), to_head.mul_(upstream).to(narrow), None, None


def loss_and_gradients(
    softmax: Softmax, hidden: Tensor, head: Tensor, targets: Tensor, weights: Tensor | None = None
) -> tuple[Tensor, Tensor, Tensor]:
    """Of the sum of each row's weight times its cross-entropy."""
    weights = torch.ones_like(targets, dtype=wide(hidden)) if weights is None else weights
    weights = weights.masked_fill(targets == IGNORED, 0)[:, None]
    known = targets.clamp(min=0)[:, None]
    log_probs, to_hidden = torch.empty_like(weights), torch.empty_like(hidden)
    to_head = torch.zeros_like(head, dtype=wide(head))
    for rows in _chunks(hidden, head):
        log_probs[rows], to_logits = softmax(product(hidden[rows], head.T), known[rows])
        # p - 1 is taken before rounding, which would erase it for a confident prediction.
        to_logits.scatter_(1, known[rows], log_probs[rows].expm1().to(head.dtype))
        # The weights go on the narrow matrices, which saves a pass over the wide one.
        to_hidden[rows] = product(to_logits, head) * weights[rows]
        _add_product(to_head, to_logits.T, (hidden[rows] * weights[rows]).to(head.dtype))
    return -(log_probs * weights).sum(), to_hidden, to_head


def picked_and_softmax(logits: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
    if logits.is_cpu and logits.dtype == wide(logits):  # in place, as a new tensor costs as much again
        below_top = logits.gather(1, targets) - logits.amax(1, keepdim=True)
        torch.softmax(logits, 1, out=logits)
        return below_top + logits.amax(1, keepdim=True).log(), logits
    log_probs = logits.log_softmax(1, dtype=wide(logits))
    return log_probs.gather(1, targets), log_probs.exp_().to(logits.dtype)


def _add_product(total: Tensor, left: Tensor, right: Tensor) -> None:
    if total.dtype == left.dtype:
        total.addmm_(left, right)
    elif total.is_cuda:
        total += torch.mm(left, right, out_dtype=total.dtype)
    else:
        total += left @ right


def _chunks(hidden: Tensor, head: Tensor) -> Iterator[slice]:
    rows = max(LOGITS_AT_ONCE[hidden.device.type] // len(head), FEWEST_ROWS)
    rows = 1 << rows.bit_length() - 1
    return (slice(start, start + rows) for start in range(0, len(hidden), rows))
