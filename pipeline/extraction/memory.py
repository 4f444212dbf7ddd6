"""Search and copy bytes at the C library's speed, which numba's own loops miss by ten times.

Each is a plain function, for the interpreter, and the call that kernels get in its place.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, overload


def find(data: np.ndarray, at: int, byte: int) -> int:
    """The byte's next position, or the end of the data."""
    found = data.tobytes().find(byte, at)
    return found if found >= 0 else len(data)


def write(out: np.ndarray, size: int, part: np.ndarray) -> int:
    """Put `part` after the first `size` bytes of `out`, and give the new size."""
    out[size : size + len(part)] = part
    return size + len(part)


_NO_COUNTING: Any = {"_nrt": False}  # as in compiled.py
_intrinsic: Callable[[Callable], Callable[..., Any]] = (
    intrinsic  # its own type counts `typing` as an argument
)


@_intrinsic
def _memchr(typing: Any, address: Any, byte: Any, length: Any) -> tuple[Any, Callable]:
    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address, byte, length = arguments
        kind = ir.FunctionType(cgutils.voidptr_t, [cgutils.voidptr_t, byte.type, length.type])
        memchr = cgutils.get_or_insert_function(builder.module, kind, "memchr")
        found = builder.call(memchr, [builder.inttoptr(address, cgutils.voidptr_t), byte, length])
        return builder.ptrtoint(found, address.type)

    return types.intp(types.intp, types.intc, types.intp), build


@_intrinsic
def _memcpy(typing: Any, target: Any, source: Any, length: Any) -> tuple[Any, Callable]:
    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        target, source = (builder.inttoptr(address, cgutils.voidptr_t) for address in arguments[:2])
        cgutils.raw_memcpy(builder, target, source, arguments[2], 1)
        return context.get_dummy_value()

    return types.none(types.intp, types.intp, types.intp), build


def _are_bytes(*arrays: Any) -> bool:
    return all(array.dtype == types.uint8 and array.layout == "C" for array in arrays)


@overload(find, jit_options=_NO_COUNTING, strict=False)
def _compiled_find(data: Any, at: Any, byte: Any) -> Callable | None:
    def compiled(data: Any, at: int, byte: int) -> Any:
        first = np.intp(data.ctypes.data)
        found = _memchr(first + at, byte, len(data) - at) if at < len(data) else 0
        return found - first if found else len(data)

    return compiled if _are_bytes(data) else None


@overload(write, jit_options=_NO_COUNTING, strict=False)
def _compiled_write(out: Any, size: Any, part: Any) -> Callable | None:
    def compiled(out: Any, size: int, part: Any) -> int:
        _memcpy(np.intp(out.ctypes.data) + size, np.intp(part.ctypes.data), len(part))
        return size + len(part)

    return compiled if _are_bytes(out, part) else None
