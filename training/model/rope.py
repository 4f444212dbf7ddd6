"""Rotary positions, in Hugging Face's layout: a head's first half pairs with its second."""

import math

import torch
from torch import Tensor

from training.model.shape import Shape


def rotations(shape: Shape, positions: Tensor) -> tuple[Tensor, Tensor]:
    """Cosines and sines, (rows, time, 1, head size / 2), in float32 whatever the model's type.

    They are computed on every pass and not kept in a buffer, which a cast or a build on `meta` would spoil.
    """
    exponents = torch.arange(0, shape.head_width, 2, device=positions.device).float() / shape.head_width
    frequencies = 1.0 / shape.rope_theta**exponents
    if scaling := shape.rope_scaling:
        turns = scaling.original_max_position_embeddings * frequencies / (2 * math.pi)
        kept = (turns - scaling.low_freq_factor) / (scaling.high_freq_factor - scaling.low_freq_factor)
        frequencies = torch.lerp(frequencies / scaling.factor, frequencies, kept.clamp(0, 1))
    angles = positions[..., None, None].float() * frequencies
    return angles.cos(), angles.sin()
