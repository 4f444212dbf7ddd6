"""Every op, with the variants that only the tuner may choose."""

import dataclasses
from collections.abc import Callable
from functools import cache, partial
from importlib.util import find_spec
from typing import Any

import torch

from training.ops import fp8, triton_kernels
from training.ops.attention import attend
from training.ops.experts import grouped_product
from training.ops.head.chunked_head import picked_and_softmax
from training.ops.head.cross_entropy import chunked, summed_cross_entropy, target_log_probs
from training.ops.linear import linear
from training.ops.op import Variant
from training.ops.rms_norm import rms_norm
from training.ops.rope import rope
from training.ops.swiglu import swiglu

OPS = {
    op.name: op
    for op in (
        attend,
        rms_norm,
        rope,
        swiglu,
        linear,
        summed_cross_entropy,
        target_log_probs,
        grouped_product,
    )
}
_HEADS = (target_log_probs, summed_cross_entropy)  # in the order of `chunked`


def _compiled(plain: Callable[..., Any]) -> Callable[..., Any]:
    """On its first call, as importing Inductor takes a second. A compiled block takes in the plain code."""
    fused = cache(lambda: torch.compile(plain))

    def run(*arguments: Any) -> Any:
        return plain(*arguments) if torch.compiler.is_compiling() else fused()(*arguments)

    return run


def _in_training(*_arguments: Any) -> bool:
    """A sampler's many shapes would use up dynamo's eight compilations of a function."""
    return torch.is_grad_enabled()


def _offer_compiled() -> None:
    for op in (rms_norm, rope, swiglu):
        plain = op.reference.run
        op.offer(Variant("compiled", _compiled(plain), _in_training, plain, "compile"))
    for op, fused in zip(_HEADS, chunked("compiled", _compiled(picked_and_softmax)), strict=True):
        op.offer(Variant("compiled", fused.run, _in_training, op.variants["chunked"].run, "compile"))
    # Unfused, the casts would cost more than FP8 saves.
    fused_casts = partial(fp8.fp8_linear, multiply=_compiled(fp8.aligned_linear))
    linear.offer(Variant("fp8", fused_casts, fp8.suits, fp8.fp8_linear, "fp8", fp8.VALUES))


def _offer_triton() -> None:
    lazily, suits, whole_rows = triton_kernels.lazily, triton_kernels.suits, triton_kernels.suits_whole_rows
    for op, condition in ((rms_norm, whole_rows), (rope, whole_rows), (swiglu, suits)):
        op.offer(Variant("triton", lazily(op.name), condition))
    for op, variant in zip(_HEADS, chunked("triton", lazily("softmax")), strict=True):
        op.offer(dataclasses.replace(variant, suits=suits))


_offer_compiled()
if find_spec("triton"):
    _offer_triton()
