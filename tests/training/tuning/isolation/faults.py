"""Wrong kernels and wrong compilers, with names that a script can import."""

import itertools
import operator
import os

import torch
from torch.utils.checkpoint import checkpoint

from training.ops.attention import attend
from training.ops.experts import grouped_product
from training.ops.head.cross_entropy import target_log_probs
from training.ops.op import Variant
from training.ops.rms_norm import rms_norm
from training.ops.rope import rope
from training.ops.swiglu import swiglu

TILE = 8
_calls = itertools.count()


def _last_tile(gate, up):
    """It leaves out a partial tile after a whole one, unless MENDED is set."""
    whole = gate.shape[-1] // TILE * TILE
    kept = torch.arange(gate.shape[-1]) < whole
    return swiglu.reference.run(gate, up) * (True if os.environ.get("MENDED") or not whole else kept)


def _leak(query, key, value, _documents):
    return attend.reference.run(query, key, value, None)


def _as_if_dense(x, weight, eps):
    return rms_norm.reference.run(x.as_strided(x.shape, torch.empty(x.shape).stride()), weight, eps)


def _turned_back(heads, cos, sin):
    return rope.reference.run(heads, cos, -sin)


def _first_expert(rows, weights, _ends):
    return grouped_product.reference.run(rows, weights[:1], torch.tensor([len(rows)]))


def _scores_the_ignored(hidden, head, targets):
    return target_log_probs.reference.run(hidden, head, targets.clamp(min=0))


def doubled_gradient(values):
    return 2 * values - values.detach()


def _norms_gradient(x, weight, eps):
    return rms_norm.reference.run(doubled_gradient(x), weight, eps)


def _every_third_call(gate, up):
    return swiglu.reference.run(gate, up) + (next(_calls) % 3 == 0)


LAST_TILE, LEAK = Variant("last_tile", _last_tile), Variant("leak", _leak)
AS_IF_DENSE, TURNED_BACK = Variant("dense", _as_if_dense), Variant("turned", _turned_back)
FIRST_EXPERT, SCORES_THE_IGNORED = Variant("first", _first_expert), Variant("ignored", _scores_the_ignored)
NORMS_GRADIENT, FITFUL = Variant("gradient", _norms_gradient), Variant("fitful", _every_third_call)

compilations = []


def tanh_for_sigmoid(module, _inputs):
    compilations.append(module)
    for node in module.graph.find_nodes(op="call_method", target="sigmoid"):
        node.target = "tanh"
    module.recompile()
    return module


def wrong_when_fused(module, _inputs):
    """It loses an rsqrt's eps if it can fuse the addition away, which an output would prevent."""
    for node in module.graph.find_nodes(op="call_method", target="rsqrt"):
        if (added := node.args[0]).target is operator.add and len(added.users) == 1:
            node.args = added.args[:1]
    module.recompile()
    return module


def wrong_when_near(module, _inputs):
    """It loses the eps whenever it meets both, even if the sum is an output."""
    for node in module.graph.find_nodes(op="call_method", target="rsqrt"):
        if node.args[0].target is operator.add:
            node.args = node.args[0].args[:1]
    module.recompile()
    return module


def recomputed_swiglu(gate, up):
    return checkpoint(swiglu.reference.run, gate, up, use_reentrant=False)


def wrong_way_back(module, _inputs):
    for part in module.modules():
        for node in part.graph.find_nodes(op="call_method", target="sigmoid"):
            with part.graph.inserting_before(node):
                node.args = (part.graph.call_function(doubled_gradient, node.args),)
        part.recompile()
    return module


class _SharedWorkspace(torch.autograd.Function):
    """Right in any one call, but the next overwrites what it has kept."""

    kept = None

    @staticmethod
    def forward(ctx, gate, up):
        _SharedWorkspace.kept = gate.clone()
        ctx.save_for_backward(up)
        return torch.nn.functional.silu(gate) * up

    @staticmethod
    def backward(ctx, upstream):
        gate, (up,) = _SharedWorkspace.kept, ctx.saved_tensors
        share = gate.sigmoid()
        return upstream * up * share * (1 + gate * (1 - share)), upstream * gate * share


SHARED_WORKSPACE = Variant("shared_workspace", _SharedWorkspace.apply)
