"""SwiGLU's gate, between its matrix products. Both arguments are (..., hidden)."""

from torch import Tensor
from torch.nn.functional import silu

from training.ops.op import Op, Variant, wide


def _reference(gate: Tensor, up: Tensor) -> Tensor:
    exact = gate.to(wide(gate))
    return (exact * exact.sigmoid() * up).to(gate.dtype)


def _library(gate: Tensor, up: Tensor) -> Tensor:
    return silu(gate) * up


swiglu = Op("swiglu", _reference, Variant("library", _library))
