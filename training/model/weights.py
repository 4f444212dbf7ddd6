"""Give values to a model that was built on `meta`, whole or sharded."""

import math
import zlib
from collections.abc import Callable

import torch
from torch import Tensor
from torch.distributed.tensor import DTensor

from training.model.hub_weights import ROUTER_BIAS
from training.model.llama import Llama

Rows = Callable[[str, int, int], Tensor]  # rows [start, stop) of the parameter with this name


def local(tensor: Tensor) -> Tensor:
    """The part that this rank holds."""
    return tensor.to_local() if isinstance(tensor, DTensor) else tensor


def replicas(tensor: Tensor) -> int:
    """How many ranks hold the same part of it."""
    if not isinstance(tensor, DTensor):
        return 1
    sizes = zip(tensor.device_mesh.shape, tensor.placements, strict=True)
    return math.prod(size for size, placement in sizes if placement.is_replicate())


@torch.no_grad()
def fill(model: Llama, rows: Rows) -> None:
    """Each rank asks only for the rows that it holds."""
    for name, parameter in (*model.named_parameters(), *model.named_buffers()):
        held, *others = _held(parameter)
        if held:
            columns = (slice(span.start, span.stop) for span in others)
            local(parameter).copy_(rows(name, held.start, held.stop)[:, *columns])


def _held(tensor: Tensor) -> list[range]:
    """This rank's part of each dimension. Tensor ranks cut first and FSDP cuts again, as torch.chunk does."""
    spans = [range(size) for size in tensor.shape]
    if isinstance(tensor, DTensor):
        for axis, placement in reversed(list(enumerate(tensor.placements))):
            if (cut := getattr(placement, "dim", None)) is not None:
                size = -(-len(spans[cut]) // tensor.device_mesh.size(axis))
                spans[cut] = spans[cut][size * tensor.device_mesh.get_local_rank(axis) :][:size]
    return spans


def random_rows(model: Llama, seed: int, device: torch.device) -> Rows:
    """Each tensor is drawn whole from its own seed, so the number of ranks changes nothing."""
    # SmallInit (arXiv 1910.05895) is near GPT-2's 0.02 at its width, and suits narrower and wider models too.
    usual = (2 / (5 * model.shape.width)) ** 0.5
    shapes = {name: parameter.shape for name, parameter in model.named_parameters()}

    def rows(name: str, start: int, stop: int) -> Tensor:
        if name.endswith("norm.weight"):
            return torch.ones(stop - start)
        if name.endswith(ROUTER_BIAS):
            return torch.zeros(stop - start)
        writes_to_stream = name.endswith(("o_proj.weight", "down_proj.weight"))
        deviation = usual / ((2 * model.shape.layers) ** 0.5 if writes_to_stream else 1)
        generator = torch.Generator(device).manual_seed(zlib.crc32(f"{seed} {name}".encode()))
        return torch.randn(shapes[name], generator=generator, device=device)[start:stop] * deviation

    return rows
