"""One call of an op, and what a kernel answers to it."""

import dataclasses
import inspect
from dataclasses import dataclass
from typing import Any, Self

import torch
from torch import Tensor

from training.ops.op import Kernel, Op

OUTPUT = "output"
Answers = dict[str, Tensor]  # the output, and the "gradient of NAME" for each argument that wants one


@dataclass(frozen=True)
class Case:
    op: Op
    arguments: tuple[Any, ...]
    seed: int = 0  # of the gradient that flows back into the output

    def widened(self) -> Self:
        """The same values in float64."""

        def widen(value: Any) -> Any:
            if isinstance(value, Tensor) and value.is_floating_point():
                return value.detach().double().requires_grad_(value.requires_grad)
            return value

        return dataclasses.replace(self, arguments=tuple(map(widen, self.arguments)))

    def upstream(self, output: Tensor) -> Tensor:
        """Values that every float type holds exactly, so that all get the same."""
        generator = torch.Generator(output.device).manual_seed(self.seed)
        drawn = torch.randn(output.shape, generator=generator, device=output.device)
        return ((drawn * 16).floor().clamp(-63, 63) + 0.5).to(output.dtype) / 16

    def answers(self, kernel: Kernel) -> Answers:
        names = inspect.signature(self.op.reference.run).parameters
        wanted = {
            f"gradient of {name}": value
            for name, value in zip(names, self.arguments, strict=True)
            if isinstance(value, Tensor) and value.requires_grad
        }
        with torch.enable_grad():
            output = kernel(*self.arguments)
        gradients = torch.autograd.grad(
            output, list(wanted.values()), self.upstream(output), materialize_grads=True
        )
        return {OUTPUT: output.detach(), **dict(zip(wanted, gradients, strict=True))}
