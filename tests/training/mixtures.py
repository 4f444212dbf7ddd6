"""Small random models with experts."""

import torch

from tests.training.models import small_model
from training.model.llama import Llama
from training.model.shape import Shape

EXPERTS = {"count": 5, "per_token": 2, "ffn_width": 16, "scale": 2.5}


def small_mixture(kind=Shape, shape=None, **changes):
    """Its biases are large enough to change the picks."""
    model = Llama(small_model(experts=EXPERTS | changes, **shape or {}).shape.with_heads(kind))
    generator = torch.Generator().manual_seed(0)
    for name, tensor in model.state_dict().items():
        tensor.normal_(float(name.endswith("norm.weight")), 0.2, generator=generator)
    return model.requires_grad_(False)
