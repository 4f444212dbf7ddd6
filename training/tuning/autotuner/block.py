"""A whole compiled block as an op, since the compiler fuses across the ops that were proven one by one."""

import inspect
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import takewhile
from typing import Any, Literal

import torch
from torch import Tensor

from training.loop.sharding import recompute
from training.model.llama import Block
from training.model.rope import rotations
from training.model.shape import Shape
from training.ops.attention import Documents, Mask
from training.ops.catalogue import OPS
from training.ops.op import REFERENCE, Op, Variant
from training.tuning.autotuner import calls
from training.tuning.autotuner.calls import FEWEST, Call, Cost
from training.tuning.autotuner.orders import Orders, ordered
from training.tuning.autotuner.workload import Workload
from training.tuning.case import Case
from training.tuning.inputs import Draw

COMPILED = "compiled"
BLOCK_NAMES = {False: "block", True: "expert_block"}  # by whether it has experts
_ROUTING = "mlp.gate.e_score_correction_bias"


@dataclass(frozen=True)
class BlockKernel:
    """A block as a function of its input and its weights. It is a dataclass so that a script can spell it."""

    shape: Shape
    layer: int
    orders: Orders = field(default_factory=dict)
    how: Literal["eager", "compiled", "compiled and recomputed"] = "eager"

    def __call__(self, x: Tensor, cos: Tensor, sin: Tensor, mask: Mask, *weights: Tensor) -> Tensor:
        # Those of a compiled block stay in place, as its backward pass may compute it again.
        block, compute = self._compiled if self.how != "eager" else self._built()
        for path, tensor in zip(self._paths, weights, strict=True):
            owner, _, name = path.rpartition(".")
            if path == _ROUTING:
                block.get_submodule(owner)._buffers[name] = tensor.flatten(0, 1)
            else:
                block.get_submodule(owner)._parameters[name] = tensor  # type: ignore[assignment]
        with ordered(self.orders):
            return compute(x, cos, sin, mask, None)[0]

    @property
    def __signature__(self) -> inspect.Signature:
        names = ("x", "cos", "sin", "mask", *(path.replace(".", "_") for path in self._paths))
        return inspect.Signature(
            [inspect.Parameter(name, inspect.Parameter.POSITIONAL_ONLY) for name in names]
        )

    @cached_property
    def _paths(self) -> list[str]:
        return list(_empty(self.shape, self.layer).state_dict())

    @cached_property
    def _compiled(self) -> tuple[Block, Callable[..., Any]]:
        block, compute = self._built()
        if self.how != "compiled":
            compute = partial(recompute, compute)
        return block, torch.compile(compute)

    def _built(self) -> tuple[Block, Callable[..., Any]]:
        block = _empty(self.shape, self.layer)
        return block, block.compute


def compiled_blocks(workload: Workload, orders: Orders) -> Iterator[tuple[Op, list[Call]]]:
    """One for each kind of layer, at a rank's sizes but without the exchanges between ranks."""
    unseen = {"vocab_size": 0, "context": 0}  # by a block, so that they stay out of the cache's key
    shape, settings = Shape(**dict(workload.shape) | unseen), workload.settings
    reached = {op: takewhile(REFERENCE.__ne__, names) for op, names in orders.items()}
    chosen = [OPS[op].variants[name] for op, names in reached.items() for name in names]
    rounds_to = next((variant.rounds_to for variant in chosen if variant.rounds_to), None)
    for experts, layer in {shape.experts_in(layer): layer for layer in range(shape.layers)}.items():
        eager = BlockKernel(shape, layer, orders)
        fused = replace(
            eager, how="compiled and recomputed" if settings.activation_checkpointing else "compiled"
        )
        op = Op(
            BLOCK_NAMES[experts is not None],
            BlockKernel(shape, layer, {name: [] for name in OPS}),
            Variant(COMPILED, fused, unfused=eager, rounds_to=rounds_to),
        )
        sizes = {
            "kv_heads": shape.kv_heads // settings.tensor_ranks,
            "hidden": experts.ffn_width if experts else shape.ffn_width // settings.tensor_ranks,
        }
        make, price = partial(_case, op, shape, layer, workload.has_documents), partial(_price, shape, layer)
        cuts = (("rows", 1), ("time", FEWEST), ("hidden", FEWEST), ("kv_heads", 1))
        passes = [(rows, -(-time // settings.context_ranks)) for rows, time in workload.passes()]
        yield op, [Call({"rows": rows, "time": time} | sizes, 1, make, price, cuts) for rows, time in passes]


def _empty(shape: Shape, layer: int) -> Block:
    with torch.device("meta"):
        return Block(shape, layer)


def _resized(shape: Shape, kv_heads: int, hidden: int) -> Shape:
    heads = {"heads": kv_heads * shape.heads // shape.kv_heads, "kv_heads": kv_heads}
    experts = shape.experts and shape.experts.model_copy(update={"ffn_width": hidden})
    others = {"head_size": shape.head_width, "ffn_width": hidden, "experts": experts}
    return shape.model_copy(update=heads | others)


def _case(
    op: Op, shape: Shape, layer: int, masked: bool, draw: Draw, rows: int, time: int, **sizes: int
) -> Case:
    documents, positions = None, torch.arange(time, device=draw.device)[None]
    if masked:
        documents = Documents.of(calls.document_lengths(rows, time), draw.device, time)
        positions = documents.positions().view(rows, time)
    weights = [
        _settled_routing(shape, draw, rows, time)
        if path == _ROUTING
        else draw.values(*empty.shape, scale=empty.shape[1:].numel() ** -0.5)
        for path, empty in _empty(_resized(shape, **sizes), layer).state_dict().items()
    ]
    x = draw.values(rows, time, shape.width)
    return Case(op, (x, *rotations(shape, positions), documents, *weights), draw.seed)


def _settled_routing(shape: Shape, draw: Draw, rows: int, time: int) -> Tensor:
    """A bias for each token, beyond any score. Or rounding would pick other experts in another type."""
    assert shape.experts
    count, generator = shape.experts.count, torch.Generator(draw.device).manual_seed(draw.seed)
    popularity = torch.linspace(0, 0.5, count, device=draw.device)
    liking = torch.rand(rows, time, count, generator=generator, device=draw.device) + popularity
    return torch.zeros_like(liking).scatter_(2, liking.topk(shape.experts.per_token).indices, 4.0)


def _price(shape: Shape, layer: int, rows: int, time: int, kv_heads: int, hidden: int) -> Cost:
    small, experts = _resized(shape, kv_heads, hidden), shape.experts_in(layer)
    heads = {"kv_heads": kv_heads, "group": shape.heads // shape.kv_heads, "size": shape.head_width}
    attention = calls.attention(1, True, rows=rows, time=time, **heads).cost
    activations = 4 * shape.width + 2 * hidden * (experts.per_token + experts.shared if experts else 1)
    return Cost(
        attention.values + small.parameters_in(layer) + rows * time * activations,
        attention.flops + 6 * rows * time * small.parameters_in(layer, active=True),
    )
