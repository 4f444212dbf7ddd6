"""Run a kernel's own source in the interpreter, for kernels that have no short independent version.

That shows a fault of the compiler or its cache, an index out of range, and a number too large for its
array. It cannot show a wrong rule.
"""

from collections.abc import Callable
from types import FunctionType
from typing import Any

import numpy as np
from numba.extending import is_jitted


def uncompiled(function: Callable[..., Any]) -> Callable[..., Any]:
    """The function, in a copy of its module whose kernels are interpreted. The module itself is untouched."""
    module = function.__globals__
    copy = dict(module)
    for name, value in module.items():
        if is_jitted(value):
            copy[name] = interpreted(value.py_func)
        elif isinstance(value, FunctionType) and value.__globals__ is module:
            copy[name] = FunctionType(value.__code__, copy, name, value.__defaults__, value.__closure__)
    return copy[function.__name__]


def interpreted(source: Callable[..., Any]) -> Callable[..., Any]:
    """Calls a kernel's Python function with arrays that behave as they do under numba."""

    def call(*arguments: Any) -> Any:
        with np.errstate(over="ignore"):  # hashes wrap around
            return source(
                *(each.view(_Array) if isinstance(each, np.ndarray) else each for each in arguments)
            )

    return call


class _Array(np.ndarray):
    """Gives Python's numbers, since numba widens a byte before arithmetic and NumPy does not."""

    def __getitem__(self, index: Any) -> Any:
        item = super().__getitem__(index)
        if isinstance(item, np.ndarray):
            return item
        return _Record(item) if isinstance(item, np.void) else item.item()

    def __setitem__(self, index: Any, value: Any) -> None:
        super().__setitem__(index, value.fields if isinstance(value, _Record) else value)


class _Record:
    """A row of a structured array, with its fields as attributes."""

    def __init__(self, fields: np.void) -> None:
        vars(self)["fields"] = fields

    def __getattr__(self, name: str) -> Any:
        field = self.fields[name]
        return field.view(_Array) if isinstance(field, np.ndarray) else field.item()

    def __setattr__(self, name: str, value: Any) -> None:
        self.fields[name] = value
