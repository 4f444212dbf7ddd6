"""Triton kernels. Only this file may be imported where Triton is absent.

All compute in float32, add in a fixed order and take 64-bit offsets.
"""

import importlib
import os
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

WIDEST_ROW = 1 << 14  # that one program holds in its registers
_TYPES = (torch.float32, torch.bfloat16, torch.float16)


def lazily(name: str) -> Callable[..., Any]:
    """The function `name` of the module `name`, which is imported on its first call."""

    def run(*arguments: Any) -> Any:
        return getattr(importlib.import_module(f"{__name__}.{name}"), name)(*arguments)

    return run


def suits(first: Tensor, *_others: Any) -> bool:
    """Not inside a compiled block, where Inductor fuses the plain code with its neighbours."""
    if torch.compiler.is_compiling() or first.dtype not in _TYPES or not first.numel():
        return False
    if os.environ.get("TRITON_INTERPRET") == "1":
        return first.dtype != torch.bfloat16  # which the interpreter cuts short, where a GPU rounds
    return first.is_cuda


def suits_whole_rows(first: Tensor, *_others: Any) -> bool:
    return suits(first) and first.shape[-1] <= WIDEST_ROW
