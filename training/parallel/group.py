"""Collectives with gradients, along a tensor's first dimension.

They call torch's operators, which can be compiled. Its own wrappers have other names in each version.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import torch
import torch.distributed as dist
from torch import Tensor
from torch.distributed.device_mesh import DeviceMesh

_OPERATORS = torch.ops._c10d_functional


@dataclass(frozen=True)
class Group:
    """The default is one rank alone, which moves nothing."""

    size: int = 1
    rank: int = 0
    name: str = ""
    processes: dist.ProcessGroup | None = None

    @classmethod
    def of(cls, mesh: DeviceMesh) -> Self:
        return cls(mesh.size(), mesh.get_local_rank(), mesh.get_group().group_name, mesh.get_group())

    def gather(self, part: Tensor) -> Tensor:
        """All ranks' parts, which each rank puts to a use of its own."""
        return self._move(part, _gather, _scatter)

    def scatter(self, addend: Tensor) -> Tensor:
        """This rank's part of the sum."""
        return self._move(addend, _scatter, _gather)

    def exchange(self, parts: Tensor) -> Tensor:
        """`parts[n]` goes to rank n, and what comes from there takes its place."""
        return self._move(parts, _exchange, _exchange)

    def joined(self, part: Tensor) -> Tensor:
        """All ranks' parts, from which each goes on to the same loss. That counts once."""
        return self._move(part, _gather, _own)

    def collect(self, value: Any) -> list[Any]:
        """Each rank's Python object."""
        values = [value] * self.size
        if self.size > 1:
            dist.all_gather_object(values, value, self.processes)
        return values

    def _move(self, tensor: Tensor, there: "Move", back: "Move") -> Tensor:
        return tensor if self.size == 1 else _Moved.apply(tensor, self, there, back)


Move = Callable[[Tensor, Group], Tensor]


class _Moved(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, tensor: Tensor, group: Group, there: Move, back: Move) -> Tensor:
        ctx.group, ctx.back = group, back
        return there(tensor.contiguous(), group)

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> Any:
        return ctx.back(upstream.contiguous(), ctx.group), None, None, None


def _gather(part: Tensor, group: Group) -> Tensor:
    return _OPERATORS.wait_tensor(_OPERATORS.all_gather_into_tensor(part, group.size, group.name))


def _scatter(addend: Tensor, group: Group) -> Tensor:
    return _OPERATORS.wait_tensor(_OPERATORS.reduce_scatter_tensor(addend, "sum", group.size, group.name))


def _exchange(parts: Tensor, group: Group) -> Tensor:
    ones = [1] * group.size
    return _OPERATORS.wait_tensor(_OPERATORS.all_to_all_single(parts, ones, ones, group.name))


def _own(whole: Tensor, group: Group) -> Tensor:
    return whole.chunk(group.size)[group.rank]
