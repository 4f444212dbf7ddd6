"""A step's loss and gradients in a few numbers, so that two can be compared with no second copy.

A random projection keeps distances (Johnson and Lindenstrauss), and every value of a gradient is in it.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple, Self

import torch
from torch import Tensor

from training.loop.trainer import Gradient, Trainer
from training.loop.world import World
from training.model.weights import local

LOSS = "the loss"
SIDE = 16  # a sketch's rows and columns
LEAST_SHARE = 0.3  # of the median gradient's norm: a smaller one is mostly what rounding left of its terms
LOSS_WEIGHT = 4  # rounding moves the loss less than a gradient


class Gap(NamedTuple):
    size: float  # a distance, as a share of the norm
    part: str

    def __str__(self) -> str:
        return f"{self.part} is {'not finite' if self.size == math.inf else f'off by {self.size:.2%}'}"


@dataclass(frozen=True)
class Sketch:
    world: World
    loss: float
    names: list[str]
    values: Tensor  # (parameters, SIDE * SIDE), of the parts that this rank holds

    @classmethod
    def of(cls, trainer: Trainer, gradient: Gradient, seed: int) -> Self:
        generator = torch.Generator(trainer.world.device).manual_seed(seed)
        trained = {name: value for name, value in trainer.parameters.items() if value.requires_grad}
        rows = [_projected(value, generator) for value in trained.values()]
        values = torch.stack(rows).cpu().double() / gradient.scale
        return cls(trainer.world, gradient.measures["loss"], list(trained), values)

    def gap_to(self, other: Self) -> Gap:
        """The widest, and the same on every rank."""
        squares = torch.stack([self.values - other.values, other.values]).square().sum(2)
        distances, norms = self.world.sum(squares).sqrt()
        shares = _shares(distances, norms.clamp(min=LEAST_SHARE * norms.median()))
        loss = LOSS_WEIGHT * abs(self.loss - other.loss) / max(1, abs(other.loss))
        if not loss <= shares.max():
            return Gap(loss if math.isfinite(loss) else math.inf, LOSS)
        return Gap(float(shares.max()), f"the gradient of {self.names[int(shares.argmax())]}")

    def own_distance(self, other: Self) -> float:
        """Within this rank's parts."""
        return float((self.values - other.values).norm().nan_to_num(math.inf))


def _shares(distances: Tensor, norms: Tensor) -> Tensor:
    return (distances / norms).where(distances != 0, 0).nan_to_num(math.inf, math.inf)


def _projected(parameter: Tensor, generator: torch.Generator) -> Tensor:
    held = local(parameter.detach())
    rows, columns = len(held), held.shape[1:].numel()
    left, right = (
        torch.randn(size, SIDE, generator=generator, device=held.device) / SIDE**0.5
        for size in (rows, columns)
    )
    if parameter.grad is None:
        return left.new_zeros(SIDE * SIDE)
    return (left.T @ (local(parameter.grad).reshape(rows, columns) @ right)).flatten()
