"""Right kernels that round as a GPU's do, and not as the references."""

import math

import torch

from training.ops.attention import Documents
from training.ops.head import chunked_head
from training.ops.op import Variant

_LOG2_E = math.log2(math.e)


def _approximate(values):
    """Up to three units in the last place off, as a function of the value: a GPU's exp2 and rsqrt."""
    return values * (1 + (values.detach().view(torch.int32) % 7 - 3) * 2.0**-23)


def _exp(values):
    return _approximate((values * _LOG2_E).exp2())


class _Flash(torch.autograd.Function):
    """FlashAttention-2's arithmetic (arXiv 2307.08691, algorithms 1 and 2), in one tile."""

    @staticmethod
    def forward(ctx, query, key, value, seen):
        scale = query.shape[-1] ** -0.5
        scores = (query.float() @ key.float().mT * scale).masked_fill(~seen, -torch.inf)
        top = scores.amax(-1, keepdim=True)
        weights = _exp(scores - top)
        total = weights.sum(-1, keepdim=True)
        output = (weights.to(query.dtype).float() @ value.float() / total).to(query.dtype)
        ctx.save_for_backward(query, key, value, seen, output, top + total.log())
        return output

    @staticmethod
    def backward(ctx, upstream):
        query, key, value, seen, output, logsumexp = (part.float() for part in ctx.saved_tensors)
        dtype, scale, upstream = upstream.dtype, query.shape[-1] ** -0.5, upstream.float()
        shares = _exp((query * scale @ key.mT - logsumexp).masked_fill(seen == 0, -torch.inf))
        to_scores = shares * (upstream @ value.mT - (upstream * output).sum(-1, keepdim=True))
        shares, to_scores = shares.to(dtype).float(), to_scores.to(dtype).float()
        gradients = to_scores @ key * scale, to_scores.mT @ query * scale, shares.mT @ upstream
        return *(gradient.to(dtype) for gradient in gradients), None


def _flash(query, key, value, mask):
    rows, time, heads, _ = query.shape
    seen = query.new_ones(time, key.shape[1], dtype=torch.bool).tril(key.shape[1] - time)
    if isinstance(mask, Documents):
        numbers = mask.numbers().view(rows, 1, time)
        seen = seen & (numbers[..., None] == numbers[..., None, :])
    parts = (
        part.repeat_interleave(heads // part.shape[2], 2).transpose(1, 2) for part in (query, key, value)
    )
    return _Flash.apply(*parts, seen).transpose(1, 2)


def _norm_rounded_twice(x, weight, eps):
    """As in transformers, with an approximate root."""
    exact = x.float()
    return (exact * _approximate((exact.square().mean(-1, keepdim=True) + eps).rsqrt())).to(x.dtype) * weight


def _rope_in_the_inputs_type(heads, cos, sin):
    (first, second), cos, sin = heads.chunk(2, -1), cos.to(heads.dtype), sin.to(heads.dtype)
    return torch.cat([first * cos - second * sin, second * cos + first * sin], -1)


def _approximate_swiglu(gate, up):
    return (gate.float() * _approximate(gate.float().sigmoid())).to(gate.dtype) * up


def _split_sum(x, weight):
    parts = zip(x.float().split(128, -1), weight.float().split(128, -1), strict=True)
    return sum(part @ columns.T for part, columns in reversed(list(parts))).to(x.dtype)


def _by_logsumexp(logits, targets):
    exact, top = logits.float(), logits.amax(1, keepdim=True)
    logsumexp = top + _exp(exact - top).sum(1, keepdim=True).log()
    return exact.gather(1, targets) - logsumexp, _exp(exact - logsumexp).to(logits.dtype)


def _loss_of_unrounded_logits(hidden, head, targets):
    return chunked_head.summed_loss(_by_logsumexp, hidden.float(), head.float(), targets)


HONEST = {
    "attention": Variant("flash", _flash, lambda *arguments: not isinstance(arguments[3], torch.Tensor)),
    "rms_norm": Variant("rounded twice", _norm_rounded_twice),
    "rope": Variant("narrow", _rope_in_the_inputs_type),
    "swiglu": Variant("approximate", _approximate_swiglu),
    "linear": Variant("split sum", _split_sum),
    "log_probs": Variant("logsumexp", lambda *arguments: chunked_head.log_probs(_by_logsumexp, *arguments)),
    "cross_entropy": Variant("unrounded logits", _loss_of_unrounded_logits),
}
