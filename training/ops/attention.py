"""Causal attention: over whole rows, within each packed document, or under a caller's mask."""

import inspect
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self, cast

import torch
from torch import Tensor
from torch.nn.attention.varlen import varlen_attn
from torch.nn.functional import scaled_dot_product_attention
from torch.utils.checkpoint import checkpoint

from training.ops.alignment import call_aligned
from training.ops.op import Op, Variant, wide

_CAUSAL_WINDOW = (-1, 0)
_LARGEST_FLASH_HEAD = 256
SCORES_AT_ONCE = {True: 1 << 21, False: 1 << 27}  # in the reference, by whether it is on a CPU
# Before this argument existed, torch took grouped keys without being told.
_GROUPED: dict[str, Any] = (
    {"enable_gqa": True} if "enable_gqa" in inspect.signature(varlen_attn).parameters else {}
)


@dataclass(frozen=True)
class Documents:
    """How a batch's tokens, read row after row, are cut into documents. None crosses a row's end."""

    lengths: tuple[int, ...]
    starts: Tensor  # (documents + 1,) int32
    longest: int  # an upper bound, which a caller keeps constant to spare recompiling

    @classmethod
    def of(cls, lengths: Sequence[int], device: torch.device | str = "cpu", longest: int = 0) -> Self:
        starts = torch.tensor([0, *lengths]).cumsum(0, dtype=torch.int32).to(device, non_blocking=True)
        return cls(tuple(lengths), starts, max(longest, *lengths))

    def __post_init__(self) -> None:
        torch._dynamo.maybe_mark_dynamic(self.starts, 0)

    def numbers(self) -> Tensor:
        """Each token's document."""
        tokens = torch.arange(sum(self.lengths), device=self.starts.device, dtype=torch.int32)
        return torch.bucketize(tokens, self.starts, right=True) - 1

    def positions(self) -> Tensor:
        """Each token's place in its document."""
        return torch.arange(sum(self.lengths), device=self.starts.device) - self.starts[self.numbers()]


Mask = Documents | Tensor | None  # None is plain causal


def resolve_mask(tokens: Tensor, cached: int, documents: Documents | None, mask: Tensor | None) -> Mask:
    """What `attend` needs. Only a caller's mask, or several tokens after a cache, make a dense one."""
    rows, time = tokens.shape
    if documents is not None and sum(documents.lengths) != rows * time:
        raise ValueError("documents must cover every token")
    if mask is None and (not cached or time == 1):
        return documents
    if mask is not None and (mask.dim() not in (2, 4) or mask.shape[-1] != cached + time):
        wanted = f"(rows, keys) or (rows, heads, queries, keys), with {cached + time} keys"
        raise ValueError(f"a mask is {wanted}, not {tuple(mask.shape)}")
    if mask is not None and mask.dim() == 4:
        dense = mask if mask.is_floating_point() else mask.bool()
    else:
        keys = torch.arange(cached + time, device=tokens.device)
        queries = keys[cached:, None]
        dense = (keys <= queries)[None, None]
        if mask is not None:  # padding sees itself, as a row that sees nothing would be undefined
            dense = dense & (mask.bool()[:, None, None, :] | (keys == queries))
    if documents is None:
        return dense
    numbers = documents.numbers().view(rows, 1, time)
    together = numbers[..., :, None] == numbers[..., None, :]
    return torch.where(together, dense, -torch.inf) if dense.is_floating_point() else dense & together


@torch.compiler.disable
def _reference(query: Tensor, key: Tensor, value: Tensor, mask: Mask) -> Tensor:
    """All are (rows, time, heads, size). Keys and values may have fewer heads, and a longer past.

    A query that may see no key gives zeros.
    """
    rows, time, heads, _ = query.shape
    keys, values = (
        part.repeat_interleave(heads // part.shape[2], 2).transpose(1, 2) for part in (key, value)
    )
    places = torch.arange(key.shape[1], device=query.device)
    numbers = mask.numbers().view(rows, 1, time) if isinstance(mask, Documents) else None
    dense = _levelled(mask).expand(-1, -1, time, -1) if isinstance(mask, Tensor) else None
    reach = max(mask.lengths) if isinstance(mask, Documents) else len(places)

    def attend_from(queries: Tensor, start: int) -> Tensor:
        span = slice(start, start + queries.shape[2])
        if dense is not None:
            near, seen = slice(None), dense[:, :, span]
        else:
            near = slice(max(0, start - reach), len(places) - time + span.stop)  # which spares a long row
            seen = places[near] <= places[-time:][span, None]
            if numbers is not None:
                seen = seen & (numbers[..., span, None] == numbers[..., None, near])
        scores = (queries @ keys[:, :, near].mT).to(wide(query)) / math.sqrt(query.shape[-1])
        scores = scores + seen if seen.is_floating_point() else scores.masked_fill(~seen, -torch.inf)
        blind = scores.isneginf().all(-1, keepdim=True)
        shares = scores.masked_fill(blind, 0).softmax(-1).masked_fill(blind, 0)
        return shares.to(query.dtype) @ values[:, :, near]

    step = max(1, SCORES_AT_ONCE[query.is_cpu] // (rows * heads * max(reach, min(time, 1024))))
    parts = query.transpose(1, 2).split(step, 2)
    mixed = [checkpoint(attend_from, part, n * step, use_reentrant=False) for n, part in enumerate(parts)]
    return torch.cat(mixed, 2).transpose(1, 2)


def _by_sdpa(query: Tensor, key: Tensor, value: Tensor, mask: Mask) -> Tensor:
    def mix(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        if isinstance(mask, Documents):
            return _attend_each_document(q, k, v, mask).view(q.shape)
        return _attend_rows(q, k, v, mask)

    return mix(query, key, value) if query.is_cpu else call_aligned(mix, query, key, value)


def _by_varlen(query: Tensor, key: Tensor, value: Tensor, documents: Documents) -> Tensor:
    starts, longest = documents.starts, documents.longest

    def mix(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        mixed = varlen_attn(q, k, v, starts, starts, longest, longest, window_size=_CAUSAL_WINDOW, **_GROUPED)
        return cast(Tensor, mixed)

    return call_aligned(mix, *(part.flatten(0, 1) for part in (query, key, value))).view(query.shape)


def _suits_varlen(query: Tensor, _key: Tensor, _value: Tensor, mask: Mask) -> bool:
    size = query.shape[-1]
    fits = query.element_size() == 2 and size % 8 == 0 and size <= _LARGEST_FLASH_HEAD
    return isinstance(mask, Documents) and fits and not query.is_cpu and not before_ampere()


attend = Op("attention", _reference, Variant("varlen", _by_varlen, _suits_varlen), Variant("sdpa", _by_sdpa))


@torch.compiler.assume_constant_result
def before_ampere() -> bool:
    """Such a GPU has neither FlashAttention nor bf16."""
    return torch.cuda.is_available() and torch.cuda.get_device_capability() < (8, 0)


def _levelled(mask: Tensor) -> Tensor:
    """Each query's largest addend becomes 0, which leaves its softmax as it is.

    Torch's fused backward is wrong for a query whose addends are all huge, as transformers' padding has them.
    """
    return (
        mask - mask.detach().amax(-1, keepdim=True).nan_to_num(neginf=0) if mask.is_floating_point() else mask
    )


def _attend_rows(query: Tensor, key: Tensor, value: Tensor, mask: Tensor | None) -> Tensor:
    time, keys = query.shape[1], key.shape[1]
    if mask is None and 1 < time < keys:  # torch's causal flag would line the queries up with the first keys
        mask = query.new_ones(time, keys, dtype=torch.bool).tril(keys - time)
    if query.is_cuda and (mask is not None or query.dtype == torch.float32 or before_ampere()):
        # The one fused GPU kernel for these cases takes no grouped keys.
        key, value = (part.repeat_interleave(query.shape[2] // part.shape[2], 2) for part in (key, value))
    mixed = scaled_dot_product_attention(
        query.transpose(1, 2),
        key.transpose(1, 2),
        value.transpose(1, 2),
        attn_mask=_levelled(mask).to(query.dtype) if mask is not None and mask.is_floating_point() else mask,
        is_causal=mask is None and time > 1,
        enable_gqa=query.shape[2] != key.shape[2],
    )
    return mixed.transpose(1, 2)


@torch.compiler.disable  # the lengths differ in every batch
def _attend_each_document(query: Tensor, key: Tensor, value: Tensor, documents: Documents) -> Tensor:
    """Quicker than one masked product, which would compute every pair and then hide most."""
    parts = zip(
        *(part.flatten(0, 1)[None].split(documents.lengths, 1) for part in (query, key, value)), strict=True
    )
    return torch.cat([_attend_rows(q, k, v, None) for q, k, v in parts], 1)
