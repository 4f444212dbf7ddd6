"""The axes along which a case can be cut, so that its arguments still fit each other."""

import dataclasses
import math
from typing import Any

import torch
from torch import Tensor

from training.ops.attention import Documents
from training.ops.head.cross_entropy import IGNORED
from training.tuning.case import Case
from training.tuning.fuzzing.programs import PROGRAM

# Each argument's axes. `...` is the first argument's leading ones, and `a*b` is two axes stored as one.
_KEYS = "rows keys kv_heads size"
_HEAD = {"hidden": "... width", "head": "vocabulary width", "targets": "..."}
_AXES = {
    "attention": {
        "query": "rows time kv_heads*group size",
        "key": _KEYS,
        "value": _KEYS,
        "mask": "rows kv_heads*group time keys",
    },
    "rms_norm": {"x": "... width", "weight": "width"},
    "rope": {"heads": "... halves*size", "cos": "... size", "sin": "... size"},
    "swiglu": {"gate": "... width", "up": "... width"},
    "linear": {"x": "... inputs", "weight": "outputs inputs"},
    "cross_entropy": _HEAD,
    "log_probs": _HEAD,
    "grouped_product": {"rows": "rows inputs", "weights": "experts outputs inputs", "ends": "experts"},
    PROGRAM: {
        **_HEAD,
        "x0": "... width",
        "scale": "width",
        "cos": "rows time",
        "sin": "rows time",
        "matrix": "heads*width heads*width",
        "experts": "experts width width",
        "ends": "experts",
    },
}
_LEADING = ("rows", "time", "heads")
_ALIGNMENT = 64  # elements: an offset matters only within so many


class Axes:
    def __init__(self, case: Case) -> None:
        self.case = case
        self._tensors = {name: value for name, value in case.named().items() if isinstance(value, Tensor)}
        self._first = next(iter(self._tensors))
        self._axes = {name: self._axes_of(name) for name in self._tensors}
        self.sizes: dict[str, int] = {"halves": 2}
        dims = [
            dim
            for name, axes in self._axes.items()
            for dim in zip(axes, self._tensors[name].shape, strict=False)
        ]
        for axis, size in sorted(dims, key=lambda dim: "*" in dim[0]):
            outer, _, inner = axis.rpartition("*")
            self.sizes[inner] = max(self.sizes.get(inner, 0), size // max(1, self.sizes.get(outer, 1)))

    def names(self) -> list[str]:
        return [name for name in self.sizes if name != "halves"]

    def cut(self, axis: str, kept: range) -> Case:
        arguments = (self._cut(name, value, axis, kept) for name, value in self.case.named().items())
        return dataclasses.replace(self.case, arguments=tuple(arguments))

    def without_documents(self) -> Case | None:
        """With each row as one document, if any has more."""
        rows, arguments = self.sizes.get("rows", 0), list(self.case.arguments)
        for place, value in enumerate(arguments):
            if isinstance(value, Documents) and 0 < rows < len(value.lengths):
                lengths = [self.sizes["time"]] * rows
                arguments[place] = Documents.of(lengths, value.starts.device, value.longest)
                return dataclasses.replace(self.case, arguments=tuple(arguments))
        return None

    def _axes_of(self, name: str) -> list[str]:
        tensor, first = self._tensors[name], self._tensors[self._first]
        if self.case.op.name not in _AXES:  # a block, whose weights stay as they are
            by_token = tensor.dim() > 2 and tensor.shape[:2] in (first.shape[:2], (1, first.shape[1]))
            return ["rows", "time"] if by_token else []
        leading = [*_LEADING, *map(str, range(first.dim()))][: first.dim() - 1]
        axes = _AXES[self.case.op.name].get(name, "").replace("...", " ".join(leading))
        if "keys" in axes and first.shape[1] == self._tensors["key"].shape[1]:
            axes = axes.replace("keys", "time")
        return axes.split()

    def _cut(self, name: str, value: Any, axis: str, kept: range) -> Any:
        if isinstance(value, Documents) and axis in ("rows", "time"):
            numbers = value.numbers().view(self.sizes["rows"], -1)
            numbers = numbers.narrow(int(axis == "time"), kept.start, len(kept))
            lengths = numbers.flatten().unique_consecutive(return_counts=True)[1]
            return Documents.of(lengths.tolist(), value.starts.device, value.longest)
        if not isinstance(value, Tensor):
            return value
        part = self._narrowed(name, axis, kept)
        if name == "ends":  # where each expert's rows stop
            rows = math.prod(self._narrowed(self._first, axis, kept).shape[:-1])
            part = (part - (kept.start if axis == "rows" else 0)).clamp(0, rows)
            part[-1] = rows
        elif name == "targets" and axis == "vocabulary":
            part = part.where(part == IGNORED, (part - kept.start) % len(kept))
        elif part.shape == value.shape:
            return value
        return _laid_out_like(part, value).requires_grad_(value.requires_grad)

    def _narrowed(self, name: str, axis: str, kept: range) -> Tensor:
        part = self._tensors[name].detach()
        for dim, stored in enumerate(self._axes[name][: part.dim()]):
            factors = stored.split("*")
            sizes = [self.sizes[factor] for factor in factors]
            if axis in factors and math.prod(sizes) == part.shape[dim]:  # else it is broadcast
                part = part.unflatten(dim, sizes).narrow(dim + factors.index(axis), kept.start, len(kept))
                part = part.flatten(dim, dim + len(sizes) - 1)
        return part


def _laid_out_like(values: Tensor, model: Tensor) -> Tensor:
    """In fresh memory, with the model's order of axes, its gaps, its repeats and its offset."""
    strides, old_end, new_end = [0] * model.dim(), 1, 1
    for dim in sorted(range(model.dim()), key=model.stride):
        if model.shape[dim] == 1:
            strides[dim] = new_end
        elif model.stride(dim):
            strides[dim] = new_end + max(0, model.stride(dim) - old_end)
            old_end, new_end = model.stride(dim) * model.shape[dim], strides[dim] * values.shape[dim]
    offset, gap = int(model.storage_offset()) % _ALIGNMENT, torch.nan if values.is_floating_point() else 0
    laid = values.new_full((offset + new_end,), gap).as_strided(values.shape, strides, offset)
    once = tuple(slice(None) if stride else slice(1) for stride in strides)
    laid[once] = values[once]
    return laid.detach()
