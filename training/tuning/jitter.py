"""How far honest rounding can move each number: run the reference with rounding errors drawn at random.

The reference's own error is only one draw, and may be zero by luck, as where a softmax is saturated.
"""

from typing import Any

import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode

from training.ops.op import wide
from training.tuning.case import Answers, Case

_WIDE_ROUNDINGS = 64  # which another order of summing, or an approximate exp, may cost in float32
_SIGNS_AT_ONCE = 1_000_003  # a prime, so that their period fits no shape
_LARGEST_LOGIT = 1000  # that counts: a mask may put one at -3e38
_aten = torch.ops.aten


def rounding_of(dtype: torch.dtype) -> float:
    """The relative error that one step of a kernel may make in this type."""
    return torch.finfo(dtype).eps / 2 * (_WIDE_ROUNDINGS if dtype.itemsize >= 4 else 1)


def jittered_answers(case: Case, dtype: torch.dtype, seed: int) -> Answers:
    """In float32 or wider, with arguments, products and probabilities each off by a rounding in `dtype`."""
    jitter = _Jitter(dtype, seed)
    shaken = case.with_floats(lambda values: jitter.stored(values, dtype))
    gradients = torch.float8_e5m2 if dtype.itemsize == 1 else dtype  # FP8 gives them range, not digits
    with jitter:
        return shaken.answers(
            case.op.reference.run, lambda output: jitter.stored(case.upstream(output), gradients)
        )


class _Jitter(TorchDispatchMode):
    def __init__(self, dtype: torch.dtype, seed: int) -> None:
        super().__init__()
        self._dtype, self._seed = dtype, seed
        self._generators: dict[torch.device, torch.Generator] = {}
        self._terms: dict[tuple[int, int], Tensor] = {}  # of the latest batched product of each size

    def stored(self, values: Tensor, dtype: torch.dtype) -> Tensor:
        """A copy, as a kernel might hold it."""
        copy = values.to(wide(values), copy=True, memory_format=torch.contiguous_format)
        if dtype.itemsize == 1:  # one scale serves a whole FP8 tensor, so its small values are lost
            limits = torch.finfo(dtype)
            step = copy.abs().amax() * (limits.tiny * limits.eps / limits.max)
            copy += self._drawn(step.expand_as(copy).clone())
        least = torch.finfo(values.dtype).min  # a mask's way to say "hidden", which nothing rounds
        return self._shake(copy, rounding_of(dtype)).masked_fill_(values == least, least)

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is _aten.bmm.default:
            left, right = args
            terms = left.norm(dim=2) * right.square().mean((1, 2)).sqrt()[:, None]
            self._terms[terms.numel(), right.shape[2]] = terms
        if func in (_aten.mm.default, _aten.bmm.default):
            # Equal terms all round one way in a long sum. Another factor in each run draws that way anew.
            factor = 1.07 + 0.11 * self._seed
            return self._shake(func(args[0] * factor, args[1]).div_(factor), rounding_of(self._dtype))
        result = func(*args, **(kwargs or {}))
        if func is _aten._log_softmax_backward_data.default:
            self._shake(result, rounding_of(self._dtype))
        elif func is _aten.rsqrt.default:
            self._shake(result, rounding_of(result.dtype))
        elif func is _aten._softmax.default:  # FlashAttention rounds its probabilities
            errors = _logit_errors(args[0].abs().maximum(self._uncancelled(args[0])))
            result.mul_(self._drawn(errors.add_(rounding_of(self._dtype))).add_(1))
        elif func is _aten._log_softmax.default:
            result.add_(self._drawn(_logit_errors(args[0])))
        elif func is _aten._softmax_backward_data.default:
            # FlashAttention takes the mean that is subtracted here from its rounded output, so less cancels.
            sizes = args[0].abs().mean(-1, keepdim=True).maximum(self._uncancelled(args[0]))
            errors = self._drawn(sizes.maximum(sizes.mean()).mul_(rounding_of(self._dtype)))
            self._shake(result, rounding_of(self._dtype)).addcmul_(args[1], errors)
        return result

    def _uncancelled(self, product: Tensor) -> Tensor:
        """The size that each row of attention's scores, or of their gradient, would have but for luck."""
        terms = self._terms.get((product.shape[:-1].numel(), product.shape[-1]))
        return product.new_zeros(()) if terms is None else terms.view(*product.shape[:-1], 1)

    def _drawn(self, sizes: Tensor) -> Tensor:
        return _times(sizes, self._signs(sizes))

    def _shake(self, values: Tensor, share: float) -> Tensor:
        return _times(values, self._signs(values).mul_(share).add_(1))

    def _signs(self, like: Tensor) -> Tensor:
        """Near 1 or -1: never nothing, and never so alike that two would cancel."""
        if like.device not in self._generators:
            self._generators[like.device] = torch.Generator(like.device).manual_seed(self._seed)
        signs = like.new_empty(min(like.numel(), _SIGNS_AT_ONCE))
        signs.uniform_(-0.8, 0.8, generator=self._generators[like.device])
        return signs.add_(signs.sign(), alpha=0.5)


def _logit_errors(logits: Tensor) -> Tensor:
    """Of `logit - logsumexp`, which a kernel may take in place of subtracting the largest logit first."""
    return logits.abs().to(wide(logits)).clamp_(1, _LARGEST_LOGIT).mul_(rounding_of(wide(logits)))


def _times(values: Tensor, factors: Tensor) -> Tensor:
    """In place, with the factors repeated. The values are dense, in any order of dimensions."""
    for part in values.as_strided((values.numel(),), (1,)).split(_SIGNS_AT_ONCE):
        part.mul_(factors[: len(part)])
    return values
