"""Split a built model's weights over the tensor ranks (arXiv 1909.08053).

They are DTensors, so that a checkpoint loads under any layout. A pass sees plain tensors in their place.
"""

import logging
from collections.abc import Callable
from typing import Any, cast

from torch import Tensor, nn
from torch.distributed.device_mesh import DeviceMesh
from torch.distributed.tensor import DTensor, Partial, Replicate, Shard, distribute_tensor

from training.model.llama import Llama
from training.parallel.group import Group

_BY_OUTPUTS = ("q_proj", "k_proj", "v_proj", "mlp.gate_proj", "mlp.up_proj")
_BY_INPUTS = ("o_proj", "mlp.down_proj")
# These are only stored in parts. They are cut along the width, which divides evenly as a vocabulary may not.
_GATHERED = ("embed_tokens", "lm_head")


def split_weights(model: Llama, mesh: DeviceMesh) -> None:
    """Every tensor rank holds the norms, the experts and the score head whole."""
    logging.getLogger("torch.distributed.tensor._redistribute").addFilter(_is_news)
    for name, module in _weighted(model).items():
        dimension = 0 if name.endswith(_BY_OUTPUTS) else 1
        is_split = name.endswith(_BY_OUTPUTS + _BY_INPUTS + _GATHERED)
        placement = Shard(dimension) if is_split else Replicate()
        weight = cast(Tensor, module.weight)
        module.weight = nn.Parameter(distribute_tensor(weight, mesh, [placement], src_data_rank=None))


def with_plain_weights(function: Callable[..., Any], owner: nn.Module, group: Group) -> Callable[..., Any]:
    """`function` sees those of a block, or those of a model outside its blocks."""
    modules = {name: module for name, module in _weighted(owner).items() if not name.startswith("layers.")}

    def call(*arguments: Any, **options: Any) -> Any:
        slots: dict[str, Any] = {name: module._parameters for name, module in modules.items()}
        held = {name: slot["weight"] for name, slot in slots.items()}
        try:
            for name, slot in slots.items():
                slot["weight"] = _plain(name, held[name], group)
            return function(*arguments, **options)
        finally:
            for name, slot in slots.items():
                slot["weight"] = held[name]

    return call


def _plain(name: str, weight: DTensor, group: Group) -> Tensor:
    if weight.placements[0].is_replicate():  # each rank uses it on other tokens, and FSDP adds the gradients
        return weight.to_local(grad_placements=[Partial()])
    if name in _GATHERED:
        return group.gather(weight.to_local()[None]).transpose(0, 1).flatten(1)
    return weight.to_local()


def _is_news(record: logging.LogRecord) -> bool:
    """torch warns that a weight cut twice takes two collectives to gather, which no user can change."""
    return "sequential all_gather" not in record.getMessage()


def _weighted(owner: nn.Module) -> dict[str, nn.Module]:
    return {name: module for name, module in owner.named_modules() if hasattr(module, "weight")}
