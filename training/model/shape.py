"""A decoder's dimensions, and the arithmetic on them. No torch here."""

from typing import Any, ClassVar, Self, TypeVar

import pydantic
from pydantic import Field

from core.config import Settings


class RopeScaling(Settings):
    """Llama 3.1's stretch of the slow rotations."""

    factor: float = Field(ge=1, description="how much the slowest rotations are slowed")
    low_freq_factor: float = Field(1.0, gt=0, description="fewer turns in the old context are slowed fully")
    high_freq_factor: float = Field(4.0, gt=0, description="more turns in the old context are left alone")
    original_max_position_embeddings: int = Field(gt=0, description="the old context")


class Experts(Settings):
    """A mixture of experts in place of a block's SwiGLU, routed as in DeepSeek-V3."""

    count: int = Field(ge=2, le=4096, description="routed experts in a block")
    per_token: int = Field(gt=0, description="how many of them a token goes to")
    ffn_width: int = Field(gt=0, description="size of one expert's hidden layer")
    shared: int = Field(1, ge=0, description="further experts, which every token goes to")
    dense_layers: int = Field(0, ge=0, description="the first blocks, which keep a plain SwiGLU")
    scale: float = Field(1.0, gt=0, description="multiplies the routed experts' output")
    balance_rate: float = Field(0.001, ge=0, le=1, description="how far a step moves the routers' biases")

    @pydantic.model_validator(mode="after")
    def _enough_to_pick(self) -> Self:
        if self.per_token > self.count:
            raise ValueError(f"per_token ({self.per_token}) cannot exceed count ({self.count})")
        return self

    @property
    def normalised(self) -> bool:
        """Whether a token's scores are divided by their sum. A lone one would then have no gradient."""
        return self.per_token > 1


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
    experts: Experts | None = Field(None, description="a mixture of experts; null is a dense model")

    @pydantic.model_validator(mode="after")
    def _heads_fit(self) -> Self:
        if self.heads % self.kv_heads:
            raise ValueError(f"heads ({self.heads}) must be a multiple of kv_heads ({self.kv_heads})")
        if self.width % self.heads:  # even with a head_size, or transformers could not load the export
            raise ValueError(f"width ({self.width}) must be a multiple of heads ({self.heads})")
        if self.head_width % 2:
            raise ValueError(f"RoPE turns pairs, so a head's size cannot be {self.head_width}")
        return self

    @pydantic.model_validator(mode="after")
    def _some_layer_has_experts(self) -> Self:
        if self.experts and (dense := self.experts.dense_layers) >= self.layers:
            raise ValueError(f"experts.dense_layers ({dense}) must be below layers ({self.layers})")
        return self

    @pydantic.model_serializer(mode="wrap")
    def _without_absent_experts(self, usual: pydantic.SerializerFunctionWrapHandler) -> dict[str, Any]:
        """The key would change the fingerprint of every dense run."""
        return {key: value for key, value in usual(self).items() if key != "experts" or self.experts}

    @property
    def head_width(self) -> int:
        return self.head_size or self.width // self.heads

    def experts_in(self, layer: int) -> Experts | None:
        return self.experts if self.experts and layer >= self.experts.dense_layers else None

    def parameters_in(self, layer: int, active: bool = False) -> int:
        """A router's bias is no parameter, as no gradient reaches it."""
        attention = 2 * self.head_width * (self.heads + self.kv_heads)
        mlp = 3 * self.ffn_width
        if experts := self.experts_in(layer):
            counted = experts.shared + (experts.per_token if active else experts.count)
            mlp = 3 * experts.ffn_width * counted + experts.count
        return self.width * (attention + mlp + 2)

    @property
    def outer_parameters(self) -> int:
        """Those outside the blocks."""
        return ((1 + self.has_own_head) * self.vocab_size + self.scores + 1) * self.width

    @property
    def parameters(self) -> int:
        return self.outer_parameters + sum(map(self.parameters_in, range(self.layers)))

    @property
    def active_parameters(self) -> int:
        """All but the experts that a token does not go to. The embedding and the head count."""
        return self.outer_parameters + sum(self.parameters_in(n, active=True) for n in range(self.layers))

    @property
    def has_own_head(self) -> bool:
        return self.predicts and not self.tied

    def with_heads(self, kind: type[Kind]) -> Kind:
        return kind(**dict(self))

    def flops_per_token(self, sequence_length: float) -> float:
        """PaLM's count for a training step: the head but not the look-up, and attention as if unmasked."""
        only_looked_up = self.vocab_size * self.width if self.has_own_head or not self.predicts else 0
        multiplied = self.active_parameters - only_looked_up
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
