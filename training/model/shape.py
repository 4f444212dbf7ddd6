"""A decoder's dimensions, and the arithmetic on them. No torch here."""

from typing import ClassVar, Self, TypeVar

import pydantic
from pydantic import Field

from core.config import Settings


class RopeScaling(Settings):
    """Llama 3.1's stretch of the slow rotations."""

    factor: float = Field(ge=1, description="how much the slowest rotations are slowed")
    low_freq_factor: float = Field(1.0, gt=0, description="fewer turns in the old context are slowed fully")
    high_freq_factor: float = Field(4.0, gt=0, description="more turns in the old context are left alone")
    original_max_position_embeddings: int = Field(gt=0, description="the old context")


Kind = TypeVar("Kind", bound="Shape")


class Shape(Settings):
    predicts: ClassVar[bool] = True  # whether it has a head for the next token
    scores: ClassVar[bool] = False  # and one for a single number

    layers: int = Field(gt=0, le=4096, description="transformer blocks")
    width: int = Field(gt=0, description="size of the residual stream")
    ffn_width: int = Field(gt=0, description="size of SwiGLU's hidden layer")
    heads: int = Field(gt=0, description="query heads")
    kv_heads: int = Field(gt=0, description="key and value heads")
    head_size: int | None = Field(None, gt=0, description="null is width / heads")
    vocab_size: int = Field(0, ge=0, description="rows of the embedding; it grows to fit the tokenizer")
    tied: bool = Field(False, description="whether the output head is the embedding")
    context: int = Field(0, ge=0, description="the longest sequence it is meant for; training raises it")
    rope_theta: float = Field(500_000.0, gt=1, description="RoPE's base")
    rope_scaling: RopeScaling | None = Field(None, description="Llama 3.1's stretch of RoPE")
    norm_eps: float = Field(1e-5, gt=0, description="added under RMSNorm's root")

    @pydantic.model_validator(mode="after")
    def _heads_fit(self) -> Self:
        if self.heads % self.kv_heads:
            raise ValueError(f"heads ({self.heads}) must be a multiple of kv_heads ({self.kv_heads})")
        if self.width % self.heads:  # even with a head_size, or transformers could not load the export
            raise ValueError(f"width ({self.width}) must be a multiple of heads ({self.heads})")
        if self.head_width % 2:
            raise ValueError(f"RoPE turns pairs, so a head's size cannot be {self.head_width}")
        return self

    @property
    def head_width(self) -> int:
        return self.head_size or self.width // self.heads

    @property
    def block_parameters(self) -> int:
        attention = 2 * self.width * self.head_width * (self.heads + self.kv_heads)
        return attention + 3 * self.width * self.ffn_width + 2 * self.width

    @property
    def parameters(self) -> int:
        rows = (1 + self.has_own_head) * self.vocab_size + self.scores
        return rows * self.width + self.layers * self.block_parameters + self.width

    @property
    def has_own_head(self) -> bool:
        return self.predicts and not self.tied

    def with_heads(self, kind: type[Kind]) -> Kind:
        return kind(**dict(self))

    def flops_per_token(self, sequence_length: float) -> float:
        """PaLM's count for a training step: the head but not the look-up, and attention as if unmasked."""
        heads = (self.predicts * self.vocab_size + self.scores) * self.width
        multiplied = heads + self.layers * self.block_parameters + self.width
        return 6 * multiplied + 12 * self.layers * self.heads * self.head_width * sequence_length

    def fitting(self, tokenizer_size: int) -> Self:
        """With a row for every id. New sizes are multiples of 64, which GPUs multiply much faster."""
        if self.vocab_size >= tokenizer_size:
            return self
        return self.model_copy(update={"vocab_size": -(-tokenizer_size // 64) * 64})


class RewardShape(Shape):
    """A reward model: one number in place of the logits."""

    predicts, scores = False, True


class ValueShape(Shape):
    """A language model with PPO's value head beside its own."""

    scores = True
