"""Build the model across the ranks: FSDP2, and beside it tensor and context parallelism."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch.distributed.device_mesh import DeviceMesh, init_device_mesh
from torch.distributed.fsdp import MixedPrecisionPolicy, fully_shard
from torch.utils.checkpoint import checkpoint

from training.config.settings import Operations
from training.loop.world import World
from training.model.llama import Llama
from training.model.shape import Shape
from training.parallel.block import shared_compute
from training.parallel.group import Group
from training.parallel.layout import Layout
from training.parallel.matrices import split_weights, with_plain_weights
from training.parallel.team import ALONE, Team

DTYPES = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}
recompute = partial(checkpoint, use_reentrant=False, preserve_rng_state=False)


def sharded_model(shape: Shape, settings: Operations, world: World) -> Llama:
    """Its weights have no values yet. They, their gradients and FSDP's sums over ranks stay in float32."""
    with torch.device("meta"):
        model = Llama(shape)
    layout = Layout.of(settings, world.size)
    mesh = _mesh(world, "shard", replicate=layout.copies, shard=layout.shards, tensor=layout.tensor)
    model.team = _team(layout, world, Group.of(mesh["tensor"]) if layout.tensor > 1 else ALONE)
    if layout.tensor > 1:
        split_weights(model, mesh["tensor"])
        model.forward = with_plain_weights(model.forward, model, model.team.tensor)  # type: ignore[method-assign]
        mesh = mesh["replicate", "shard"] if layout.copies > 1 else mesh["shard"]
    # Casting a block's inputs would round RoPE's tables too.
    policy = MixedPrecisionPolicy(DTYPES[settings.precision], torch.float32, cast_forward_inputs=False)
    # A lone GPU keeps its narrow copies, which spares it a second cast. A CPU would gain no time by that.
    reshard = layout.shards > 1 or world.device.type == "cpu"
    for block in model.layers:
        block.compute = _compute(block, model.team, settings)
        fully_shard(block, mesh=mesh, mp_policy=policy, reshard_after_forward=reshard)
    fully_shard(model, mesh=mesh, mp_policy=policy, reshard_after_forward=False)
    return model.to_empty(device=world.device)


def _compute(block: Any, team: Team, settings: Operations) -> Any:
    def recomputed(function: Callable[..., Any]) -> Callable[..., Any]:
        if not settings.activation_checkpointing:
            return function
        return partial(recompute, function)

    def compiled(function: Callable[..., Any]) -> Callable[..., Any]:
        """Block by block, so that one compilation serves all of a kind."""
        return torch.compile(function) if settings.compile else function

    compute = partial(shared_compute, block, team) if team.members.size > 1 else block.compute
    if team.tensor.size == 1:
        return compiled(recomputed(compute))
    if settings.compile and settings.activation_checkpointing:
        # Both computations must pick the same of several graphs that fit (PyTorch's issue 166926).
        torch._C._dynamo.eval_frame._set_lru_cache(False)  # type: ignore[attr-defined]
    # The second computation needs plain weights too, and the compiler never meets a DTensor.
    return recomputed(with_plain_weights(compiled(compute), block, team.tensor))


def _team(layout: Layout, world: World, tensor: Group) -> Team:
    """Each group has threads and buffers of its own, so none is made twice."""
    if layout.context == 1:
        return Team(tensor, tensor, ALONE)
    members = Group.of(_mesh(world, "members", teams=layout.teams, members=layout.team)["members"])
    if layout.tensor == 1:
        return Team(members, ALONE, members)
    mesh = _mesh(world, "context", teams=layout.teams, context=layout.context, tensor=layout.tensor)
    return Team(members, tensor, Group.of(mesh["context"]))


def _mesh(world: World, needed: str, **sizes: int) -> DeviceMesh:
    """Any other dimension of one rank is left out."""
    kept = {name: size for name, size in sizes.items() if size > 1 or name == needed}
    return init_device_mesh(world.device.type, tuple(kept.values()), mesh_dim_names=tuple(kept))
