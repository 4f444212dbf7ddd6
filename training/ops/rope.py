"""Turn heads (rows, time, heads, size), whose first half pairs with the second.

The cosines and sines are (rows or 1, time, 1, size / 2), in float32, and get no gradient.
"""

import torch
from torch import Tensor

from training.ops.op import Op


def _reference(heads: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    first, second = heads.chunk(2, -1)
    return torch.cat([first * cos - second * sin, second * cos + first * sin], -1).to(heads.dtype)


rope = Op("rope", _reference)
