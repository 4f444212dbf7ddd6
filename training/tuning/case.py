"""One call of an op, and what a kernel answers to it."""

import dataclasses
import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal, Self

import torch
from torch import Tensor

from training.ops.attention import Documents
from training.ops.op import Kernel, Op

OUTPUT = "output"
UPSTREAM = "upstream gradient"
Answers = dict[str, Tensor]  # the output, and the "gradient of NAME" for each argument that wants one
Layout = Literal["dense", "transposed", "sliced", "stepped", "offset", "expanded"]


class Overwritten(Exception):
    """A kernel wrote to the argument of this name."""


@dataclass(frozen=True)
class Case:
    op: Op
    arguments: tuple[Any, ...]
    seed: int = 0  # of the gradient that flows back into the output
    upstream_layout: Layout = "dense"

    def __str__(self) -> str:
        shown = ", ".join(f"{name}={_described(value)}" for name, value in self.named().items())
        layout = "" if self.upstream_layout == "dense" else f" with its {UPSTREAM} {self.upstream_layout}"
        return f"{self.op.name}({shown}){layout}"

    def named(self) -> dict[str, Any]:
        return dict(zip(inspect.signature(self.op.reference.run).parameters, self.arguments, strict=True))

    def with_floats(self, change: Callable[[Tensor], Tensor]) -> Self:
        def changed(value: Any) -> Any:
            if isinstance(value, Tensor) and value.is_floating_point():
                return change(value.detach()).requires_grad_(value.requires_grad)
            return value

        return dataclasses.replace(self, arguments=tuple(map(changed, self.arguments)))

    def widened(self) -> Self:
        """The same values in float64."""
        return self.with_floats(Tensor.double)

    def upstream(self, output: Tensor) -> Tensor:
        """Values that every float type holds exactly, so that all get the same."""
        generator = torch.Generator(output.device).manual_seed(self.seed)
        drawn = torch.randn(output.shape, generator=generator, device=output.device)
        exact = drawn.mul_(16).floor_().clamp_(-63, 63).add_(0.5).div_(16)
        return laid_out(exact.to(output.dtype), self.upstream_layout)

    def answers(self, kernel: Kernel, upstream: Callable[[Tensor], Tensor] | None = None) -> Answers:
        wanted = {
            f"gradient of {name}": value
            for name, value in self.named().items()
            if isinstance(value, Tensor) and value.requires_grad
        }
        with torch.enable_grad():
            output = kernel(*self.arguments)
        if not wanted:
            return {OUTPUT: output.detach()}
        flowing_back = (upstream or self.upstream)(output)
        gradients = torch.autograd.grad(output, list(wanted.values()), flowing_back, materialize_grads=True)
        return {OUTPUT: output.detach(), **dict(zip(wanted, gradients, strict=True))}

    def guarded_answers(self, kernel: Kernel) -> Answers:
        """From copies, so that the case stays as it is. Raises `Overwritten` if the copies do not."""
        copy = dataclasses.replace(self, arguments=tuple(map(_copied, self.arguments)))
        originals, copies = self.named(), copy.named()

        def upstream(output: Tensor) -> Tensor:
            originals[UPSTREAM] = self.upstream(output)
            copies[UPSTREAM] = _copied(originals[UPSTREAM])
            return copies[UPSTREAM]

        answers = copy.answers(kernel, upstream)
        for name, original in originals.items():
            if not _same_memory(original, copies[name]):
                raise Overwritten(name)
        return answers


def laid_out(values: Tensor, layout: Layout) -> Tensor:
    """The same values with other strides, and NaN in the gaps. "expanded" repeats the first slice instead."""
    if layout == "dense" or not values.dim():
        return values
    if layout == "expanded":
        return values[:1].clone().expand_as(values)
    if layout == "transposed":
        return values.mT.contiguous().mT if values.dim() > 1 else values
    *leading, width = values.shape
    gap = torch.nan if values.is_floating_point() else 0
    if layout == "offset":  # and so not aligned
        return values.new_full((values.numel() + 1,), gap)[1:].view(values.shape).copy_(values)
    wider = values.new_full((*leading, 2 * width + 3), gap)
    return (wider[..., :width] if layout == "sliced" else wider[..., : 2 * width : 2]).copy_(values)


def _copied(value: Any) -> Any:
    """With its strides, and whatever lies in their gaps."""
    if isinstance(value, Documents):
        return dataclasses.replace(value, starts=_copied(value.starts))
    if not isinstance(value, Tensor):
        return value
    copy = torch.empty(0, dtype=value.dtype, device=value.device)
    copy.set_(value.untyped_storage().clone(), value.storage_offset(), value.shape, value.stride())
    return copy.requires_grad_(value.requires_grad)


def _same_memory(original: Any, copy: Any) -> bool:
    if isinstance(original, Documents):
        return _same_memory(original.starts, copy.starts)
    return not isinstance(original, Tensor) or torch.equal(_bytes(original), _bytes(copy))


def _bytes(tensor: Tensor) -> Tensor:
    return torch.empty(0, dtype=torch.uint8, device=tensor.device).set_(tensor.untyped_storage())


def _described(value: Any) -> str:
    if isinstance(value, Documents):
        return f"{len(value.lengths)} documents"
    if not isinstance(value, Tensor):
        return repr(value)
    strides = "" if value.is_contiguous() else f" strides {list(value.stride())}"
    offset = f" offset {value.storage_offset()}" if value.storage_offset() else ""
    return f"{str(value.dtype).removeprefix('torch.')}{list(value.shape)}{strides}{offset}"
