"""Muon (Jordan et al. 2024): momentum, with each matrix's singular values brought near 1.

torch's own would treat all stacked experts as one matrix, and have every rank work on every matrix.
"""

import torch
import torch.distributed as dist
from torch import Tensor
from torch.distributed.tensor import DTensor, distribute_tensor

from training.model.shape import Shape
from training.model.weights import local
from training.ops.attention import before_ampere

QUINTIC, ITERATIONS = (3.4445, -4.7750, 2.0315), 5
ADAMW_SIZE = 0.2  # of a usual update's entries. Matching it lets both share a rate (arXiv 2502.16982)


class Muon:
    def __init__(self, matrices: dict[str, Tensor], shape: Shape, momentum: float, decay: float) -> None:
        self._matrices, self._momentum, self._decay = matrices, momentum, decay
        self._experts = shape.experts.count if shape.experts else 1
        self.averages = {name: torch.zeros_like(matrix) for name, matrix in matrices.items()}

    @staticmethod
    def takes(name: str) -> bool:
        """The embedding, heads, norms and routers do better with AdamW."""
        return name.endswith("_proj.weight")

    @torch.no_grad()
    def step(self, lr: float) -> None:
        """The ranks take one matrix each, in rounds of like sizes, and send each other the results."""
        names = sorted(self._matrices, key=lambda name: self._matrices[name].numel())
        rank, ranks = dist.get_rank(), dist.get_world_size()
        for start in range(0, len(names), ranks):
            turn, own = names[start : start + ranks], None
            for owner, name in enumerate(turn):
                whole = self._direction(name)
                own = whole if owner == rank else own
            if own is not None:
                stacked = self._experts if ".experts." in turn[rank] else 1
                own = orthogonalised(own.unflatten(0, (stacked, -1))).flatten(0, 1).contiguous()
            for owner, name in enumerate(turn):
                update = (
                    own if own is not None and owner == rank else whole.new_empty(self._matrices[name].shape)
                )
                if ranks > 1:
                    dist.broadcast(update, owner)
                self._apply(self._matrices[name], update, lr)

    def _direction(self, name: str) -> Tensor:
        """Nesterov's, of the whole matrix."""
        gradient, average = self._matrices[name].grad, self.averages[name]
        assert gradient is not None
        local(average).lerp_(local(gradient), 1 - self._momentum)
        narrow = torch.float32 if gradient.is_cpu or before_ampere() else torch.bfloat16
        direction = gradient.lerp(average, self._momentum).to(narrow)
        assert isinstance(direction, DTensor)
        return direction.full_tensor()

    def _apply(self, matrix: Tensor, update: Tensor, lr: float) -> None:
        assert isinstance(matrix, DTensor)
        held = distribute_tensor(update, matrix.device_mesh, matrix.placements, src_data_rank=None)
        local(matrix).mul_(1 - lr * self._decay).sub_(held.to_local(), alpha=lr)


def orthogonalised(matrices: Tensor) -> Tensor:
    """Of (count, outputs, inputs), by Newton-Schulz. Zeros, as an idle expert has, stay zeros."""
    if matrices.shape[1] > matrices.shape[2]:
        return orthogonalised(matrices.mT).mT
    first, third, fifth = QUINTIC
    x = matrices / matrices.norm(dim=(1, 2), keepdim=True).clamp(min=1e-7)
    for _ in range(ITERATIONS):
        gram = x @ x.mT
        x = x.baddbmm(gram.baddbmm(gram, gram, beta=third, alpha=fifth), x, beta=first)
    return x * (ADAMW_SIZE * matrices.shape[2] ** 0.5)
