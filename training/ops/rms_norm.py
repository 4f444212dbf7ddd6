"""Scale each row of (..., width) to a root mean square of 1, and then by a weight (width,)."""

from torch import Tensor, nn

from training.ops.op import Op, Variant, wide


def _reference(x: Tensor, weight: Tensor, eps: float) -> Tensor:
    exact = x.to(wide(x))
    return (exact * (exact.square().mean(-1, keepdim=True) + eps).rsqrt() * weight).to(x.dtype)


def _library(x: Tensor, weight: Tensor, eps: float) -> Tensor:
    return nn.functional.rms_norm(x, weight.shape, weight, eps)


rms_norm = Op("rms_norm", _reference, Variant("library", _library))


class RMSNorm(nn.RMSNorm):
    def forward(self, x: Tensor) -> Tensor:
        return rms_norm(x, self.weight, self.eps)
