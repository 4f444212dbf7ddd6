"""Every op, with the variants that only the tuner may choose."""

import torch

from training.ops.attention import attend
from training.ops.cross_entropy import summed_cross_entropy, target_log_probs
from training.ops.experts import grouped_product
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

for _op in (rms_norm, rope, swiglu):
    _plain = _op.reference.run
    _op.offer(Variant("compiled", torch.compile(_plain), unfused=_plain, setting="compile"))
