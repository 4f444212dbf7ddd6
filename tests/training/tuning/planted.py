"""Wrong kernels, each with a mistake of a kind that real ones have had."""

import math
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial

import torch
from torch.nn.functional import gelu, pad, silu

from training.ops.attention import Documents, attend
from training.ops.experts import group_sizes, grouped_product
from training.ops.head import chunked_head
from training.ops.head.cross_entropy import IGNORED, summed_cross_entropy, target_log_probs
from training.ops.linear import linear
from training.ops.op import Op, Variant, wide
from training.ops.rms_norm import rms_norm
from training.ops.rope import rope
from training.ops.swiglu import swiglu

TILE = 16


@dataclass(frozen=True)
class Fault:
    op: Op
    variant: Variant


FAULTS: dict[str, Fault] = {}


@contextmanager
def planted(name, default=False):
    """Offer it to the tuner, or make it the op's default too."""
    op, variant = FAULTS[name].op, FAULTS[name].variant
    before = op.variants, op.defaults, op.order
    op.variants = {**op.variants, name: variant}
    if default:
        op.defaults = op.order = (variant, *op.defaults)
    try:
        yield FAULTS[name]
    finally:
        op.variants, op.defaults, op.order = before


def _fault(op, **options):
    def register(kernel):
        FAULTS[kernel.__name__] = Fault(op, Variant(kernel.__name__, kernel, **options))
        return kernel

    return register


def _right(op, *arguments):
    return op.reference.run(*arguments)


def _with_gradient_of(other, value):
    return value.detach() + (other - other.detach())


def _has_no_dense_mask(_query, _key, _value, mask):
    return not isinstance(mask, torch.Tensor)


def _seen(query, key, documents, ahead=0):
    rows, time, keys = *query.shape[:2], key.shape[1]
    seen = query.new_ones(1, 1, time, keys, dtype=torch.bool).tril(keys - time + ahead)
    if documents is None:
        return seen
    numbers = documents.numbers().view(rows, 1, time)
    return seen & (numbers[..., None] == numbers[..., None, :])


@_fault(attend, suits=_has_no_dense_mask)
def mask_off_by_one(query, key, value, mask):
    return _right(attend, query, key, value, _seen(query, key, mask, ahead=1))


@_fault(attend)
def leak_across_documents(query, key, value, mask):
    """Each query also sees the token before it, though that may end another document."""
    if isinstance(mask, Documents):
        mask = _seen(query, key, mask) | _seen(query, key, None).triu(-1)
    return _right(attend, query, key, value, mask)


@_fault(attend)
def past_not_counted(query, key, value, mask):
    if mask is None:
        mask = _seen(query, key, None, ahead=query.shape[1] - key.shape[1])
    return _right(attend, query, key, value, mask)


@_fault(attend)
def heads_grouped_wrongly(query, key, value, mask):
    key, value = (part.repeat(1, 1, query.shape[2] // part.shape[2], 1) for part in (key, value))
    return _right(attend, query, key, value, mask)


@_fault(attend)
def scale_of_the_padded_size(query, key, value, mask):
    size = query.shape[-1]
    return _right(attend, *(pad(part, (0, -size % TILE)) for part in (query, key, value)), mask)[..., :size]


@_fault(attend)
def blind_queries_see_all(query, key, value, mask):
    """As a large negative number in place of minus infinity does."""
    if isinstance(mask, torch.Tensor) and mask.dtype == torch.bool:
        mask = mask | ~mask.any(-1, keepdim=True)
    return _right(attend, query, key, value, mask)


@_fault(rms_norm)
def missing_eps(x, weight, eps):
    return _right(rms_norm, x, weight, 1e-20)


@_fault(rms_norm)
def wrong_default(x, weight, eps):
    """The caller's eps is not passed on, so the library takes its own."""
    return torch.nn.functional.rms_norm(x, weight.shape, weight)


@_fault(rms_norm)
def wrong_gradient_only(x, weight, eps):
    """The backward pass takes the norm for a constant."""
    exact = x.to(wide(x))
    return (exact * (exact.detach().square().mean(-1, keepdim=True) + eps).rsqrt() * weight).to(x.dtype)


@_fault(rms_norm)
def squares_overflow(x, weight, eps):
    return (x * (x.square().mean(-1, keepdim=True, dtype=wide(x)) + eps).rsqrt() * weight).to(x.dtype)


@_fault(rms_norm)
def wrong_type(x, weight, eps):
    return _right(rms_norm, x.to(wide(x)), weight, eps)


@_fault(rope)
def neighbours_paired(heads, cos, sin):
    """As in Meta's layout, not in transformers'."""
    turned = _right(rope, torch.cat([heads[..., ::2], heads[..., 1::2]], -1), cos, sin)
    return torch.stack(turned.chunk(2, -1), -1).flatten(-2)


@_fault(rope)
def first_rows_positions(heads, cos, sin):
    return _right(rope, heads, cos[:1], sin[:1])


@_fault(rope)
def gradient_turned_forwards(heads, cos, sin):
    return _with_gradient_of(_right(rope, heads, cos, -sin), _right(rope, heads, cos, sin))


@_fault(swiglu)
def wrong_last_tile(gate, up):
    """The columns after the last whole tile are never written."""
    whole = gate.shape[-1] // TILE * TILE
    return pad(_right(swiglu, gate, up)[..., :whole], (0, gate.shape[-1] - whole))


@_fault(swiglu)
def ignored_strides(gate, up):
    if up.untyped_storage().nbytes() >= (up.storage_offset() + up.numel()) * up.element_size():
        up = _with_gradient_of(up, up.detach().as_strided((up.numel(),), (1,)).view(up.shape))
    return _right(swiglu, gate, up)


@_fault(swiglu)
def overwritten_argument(gate, up):
    """Its answers are right, but it borrows the gate's memory."""
    output = _right(swiglu, gate.clone(), up)
    if gate.is_contiguous():
        gate.data.copy_(output.detach())
    return output


@_fault(swiglu)
def coarse_sigmoid(gate, up):
    """An approximation that is good to three digits."""
    exact = gate.to(wide(gate))
    return (exact * _with_gradient_of(exact.sigmoid(), exact.sigmoid().half().to(exact)) * up).to(gate.dtype)


def miscompiling_backend(graph, _inputs):
    """A compiler whose pattern for an activation and its product takes the wrong activation."""
    for node in list(graph.graph.nodes):
        if node.target is silu and any(getattr(user.target, "__name__", "") == "mul" for user in node.users):
            node.target, node.kwargs = gelu, {}
    graph.recompile()
    return graph.forward


def _gated(gate, up):
    return silu(gate) * up


FAULTS["only_under_fusion"] = Fault(
    swiglu, Variant("only_under_fusion", torch.compile(_gated, backend=miscompiling_backend), unfused=_gated)
)


@_fault(linear, suits=lambda x, _: x.element_size() == 2)
def low_precision_accumulation(x, weight):
    """The running sum is rounded to the inputs' type after each small tile."""
    with torch.no_grad():
        total = x.new_zeros(*x.shape[:-1], len(weight))
        for part, columns in zip(x.float().split(8, -1), weight.float().split(8, -1), strict=True):
            total = (total + part @ columns.T).to(x.dtype)
    return _with_gradient_of(_right(linear, x, weight), total)


@_fault(linear, suits=lambda x, _: x.dtype == torch.float32)
def tf32_unasked(x, weight):
    cut = (
        _with_gradient_of(part, (part.detach().view(torch.int32) & -8192).view(x.dtype))
        for part in (x, weight)
    )
    return _right(linear, *cut)


@_fault(linear)
def one_percent_bias(x, weight):
    return (_right(linear, x.to(wide(x)), weight.to(wide(x))) * 1.01).to(x.dtype)


@_fault(linear)
def last_token_left_out_of_a_gradient(x, weight):
    rows = x.flatten(0, -2)
    parts = [_right(linear, rows[:-1], weight), _right(linear, rows[-1:], weight.detach())]
    return torch.cat(parts).unflatten(0, x.shape[:-1])


_races = torch.Generator().manual_seed(0)


@_fault(linear)
def non_deterministic(x, weight):
    """Two halves of a sum race, and in about half of the calls one row loses the second."""
    rows, half = x.flatten(0, -2).clone(), x.shape[-1] // 2
    if torch.rand((), generator=_races) < 0.5:
        rows[torch.randint(len(rows), (), generator=_races), half:] = 0
    return _right(linear, rows, weight).unflatten(0, x.shape[:-1])


@_fault(summed_cross_entropy)
def ignored_targets_scored(hidden, head, targets):
    return _right(summed_cross_entropy, hidden, head, targets.where(targets != IGNORED, 0))


@_fault(summed_cross_entropy)
def upstream_taken_for_one(hidden, head, targets):
    loss = _right(summed_cross_entropy, hidden, head, targets)
    if loss.requires_grad:
        loss.register_hook(torch.ones_like)
    return loss + 0


@_fault(summed_cross_entropy)
def padding_in_the_softmax(hidden, head, targets):
    """Logits past the vocabulary's end are loaded as 0, not as minus infinity."""
    return _right(summed_cross_entropy, hidden, pad(head, (0, 0, 0, -len(head) % TILE)), targets)


def _naive_softmax(logits, targets):
    exact = logits.to(wide(logits))
    total = exact.exp().sum(1, keepdim=True)
    return exact.gather(1, targets) - total.log(), (exact.exp() / total).to(logits.dtype)


@_fault(summed_cross_entropy)
def largest_logit_not_subtracted(hidden, head, targets):
    return chunked_head.summed_loss(_naive_softmax, hidden, head, targets)


@_fault(target_log_probs)
def targets_in_a_byte(hidden, head, targets):
    """An index that overflows its type."""
    return _right(target_log_probs, hidden, head, targets.where(targets == IGNORED, targets % 256))


@_fault(target_log_probs)
def small_probabilities_clamped(hidden, head, targets):
    return _right(target_log_probs, hidden, head, targets).clamp(min=math.log(1e-12))


@_fault(grouped_product)
def boundary_off_by_one(rows, weights, ends):
    return _right(grouped_product, rows, weights, (ends + 1).clamp(max=len(rows)))


@_fault(grouped_product)
def idle_experts_gradient_not_cleared(rows, weights, ends):
    idle, weights = (group_sizes(ends) == 0)[:, None, None], weights.clone()
    if weights.requires_grad:
        weights.register_hook(partial(torch.masked_fill, mask=idle, value=1e-4))
    return _right(grouped_product, rows, weights, ends)


@_fault(grouped_product)
def wrong_shape(rows, weights, ends):
    """The rows that pad the last tile are returned too."""
    return pad(_right(grouped_product, rows, weights, ends), (0, 0, 0, -len(rows) % TILE))
