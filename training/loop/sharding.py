"""Build the model across the ranks, with FSDP2."""

from functools import partial
from typing import Any

import torch
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import MixedPrecisionPolicy, fully_shard
from torch.utils.checkpoint import checkpoint

from training.config.settings import Operations
from training.loop.world import World
from training.model.llama import Llama
from training.model.shape import Shape

DTYPES = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}


def sharded_model(shape: Shape, settings: Operations, world: World) -> Llama:
    """Its weights have no values yet. They, their gradients and the sums over ranks stay in float32."""
    with torch.device("meta"):
        model = Llama(shape)
    shards = settings.shard_ranks or world.size
    if shards == world.size:
        mesh = init_device_mesh(world.device.type, (shards,), mesh_dim_names=("shard",))
    else:
        sizes = (world.size // shards, shards)
        mesh = init_device_mesh(world.device.type, sizes, mesh_dim_names=("replicate", "shard"))
    # Casting a block's inputs would round RoPE's tables too.
    policy = MixedPrecisionPolicy(DTYPES[settings.precision], torch.float32, cast_forward_inputs=False)
    # A lone GPU keeps its narrow copies, which spares it a second cast. A CPU would gain no time by that.
    reshard = shards > 1 or world.device.type == "cpu"
    for block in model.layers:
        compute: Any = block.compute
        if settings.activation_checkpointing:
            compute = partial(checkpoint, compute, use_reentrant=False, preserve_rng_state=False)
        if settings.compile:  # block by block, so that one compilation serves all of a kind
            compute = torch.compile(compute)
        block.compute = compute
        fully_shard(block, mesh=mesh, mp_policy=policy, reshard_after_forward=reshard)
    fully_shard(model, mesh=mesh, mp_policy=policy, reshard_after_forward=False)
    return model.to_empty(device=world.device)
