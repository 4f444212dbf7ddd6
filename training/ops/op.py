"""An op: a plain reference, and faster variants of it. The model calls the op, and the op picks."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Literal

import torch
from torch import Tensor

Kernel = Callable[..., Tensor]
REFERENCE = "reference"


def _always(*_arguments: Any) -> bool:
    return True


@dataclass(frozen=True)
class Variant:
    name: str
    run: Kernel
    suits: Callable[..., bool] = _always  # these arguments, judged without reading their values
    unfused: Kernel | None = None  # of a compiled variant: the same code, eagerly
    setting: Literal["compile", "fp8"] | None = None  # which must be on for it to be tried
    rounds_to: torch.dtype | None = None  # if it is meant to be coarser than its inputs


class Op:
    """Its reference takes any float type, float64 too, and needs little memory at any size."""

    def __init__(self, name: str, reference: Kernel, *defaults: Variant) -> None:
        self.name, self.reference = name, Variant(REFERENCE, reference)
        self.defaults = (*defaults, self.reference)
        self.variants = {variant.name: variant for variant in self.defaults}
        self.order = self.defaults  # the tuner puts those that it has proven here, fastest first
        self.interceptor: Kernel | None = None

    def __call__(self, *arguments: Any) -> Tensor:
        if self.interceptor is not None and torch.is_grad_enabled():
            return self.interceptor(self, *arguments)
        return self.chosen_for(*arguments).run(*arguments)

    def offer(self, *variants: Variant) -> None:
        """More for the tuner to try. None runs before it has."""
        self.variants |= {variant.name: variant for variant in variants}

    def chosen_for(self, *arguments: Any) -> Variant:
        return self._first_to_suit(self.order, arguments)

    def default_for(self, *arguments: Any) -> Variant:
        return self._first_to_suit(self.defaults, arguments)

    def _first_to_suit(self, variants: tuple[Variant, ...], arguments: tuple[Any, ...]) -> Variant:
        for variant in variants:
            if variant.suits(*arguments):
                return variant
        return self.reference


@contextmanager
def intercepted(ops: Iterable[Op], interceptor: Kernel) -> Iterator[None]:
    """Calls go to `interceptor(op, *arguments)`. Those without gradients do not: they may be a sampler's."""
    earlier = {op: op.interceptor for op in ops}
    try:
        for op in earlier:
            op.interceptor = interceptor
        yield
    finally:
        for op, before in earlier.items():
            op.interceptor = before


def wide(tensor: Tensor) -> torch.dtype:
    """The type in which its sums are taken."""
    return torch.promote_types(tensor.dtype, torch.float32)
