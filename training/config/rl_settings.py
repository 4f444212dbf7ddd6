"""Every setting of the methods that learn from the model's own answers."""

from typing import Annotated, Any, ClassVar, Literal, Self

import pydantic
from pydantic import Field

from core.config import Settings
from training.config.settings import AnyCase, ChatSettings, Count, Length
from training.rewards.settings import CheckSettings

USUAL_ANSWER_TOKENS = 512
MOST_ANSWERS = 1024  # to one prompt
# Like `Operations`, these may change when a run is resumed.
SAMPLING_OPERATIONS: dict[str, Any] = {"sampling_rows": True, "rewards": {"threads"}}


class RewardWeights(CheckSettings):
    model_weight: float = Field(1.0, ge=0, description="of the reward model's score")


class AnswerSettings(Settings):
    sequence_length: Length = Field(2048, description="tokens of a prompt and its answer together")
    answer_tokens: Count | None = Field(
        None, description="the most after the prompt; null is 512, or half of a shorter sequence_length"
    )
    answers: int = Field(1, ge=1, le=MOST_ANSWERS, description="sampled for each prompt")
    temperature: float = Field(1.0, ge=0.01, le=100, description="of sampling")
    sampling_rows: Count = Field(128, description="answers that a rank writes at once")
    rewards: RewardWeights = Field(RewardWeights(), description="what scores an answer")

    @property
    def room(self) -> int:
        return self.answer_tokens or min(USUAL_ANSWER_TOKENS, self.sequence_length // 2)

    @pydantic.model_validator(mode="after")
    def _answer_fits(self) -> Self:
        if self.room >= self.sequence_length:
            raise ValueError("answer_tokens must be less than sequence_length, which holds the prompt too")
        return self


class SampleSettings(AnswerSettings):
    """Rejection sampling. Llama 3 took the best of 10 to 30."""

    stage: ClassVar[str] = "sample"

    answers: int = Field(16, ge=1, le=MOST_ANSWERS, description="sampled for each prompt")
    min_reward: float | None = Field(None, description="a best answer with less is dropped")
    seed: int = Field(0, ge=0, lt=1 << 32, description="of the random draws")
    max_bad_rows: int = Field(0, ge=0, description="so many unusable rows are dropped and counted")


class RlSettings(AnswerSettings, ChatSettings):
    lr: float = Field(1e-6, gt=0, description="the peak learning rate")
    kl_weight: float = Field(0.02, ge=0, description="how hard the first weights hold the model")
    clip: float = Field(0.2, gt=0, lt=1, description="the change in a token's chance that is still rewarded")
    unfinished_penalty: float = Field(0.0, ge=0, description="taken off an empty or cut-off answer's reward")
    checkpoint_every: Count = Field(50, description="steps")
    validate_every: Count = Field(50, description="steps")
    # A step with something to learn would look like a spike among those with nothing.
    spike_sigmas: float = Field(0, ge=0, description="deviations that make a spike; 0 allows any finite step")

    def sampler_of(self, step: int) -> int:
        """The step after which the weights sample this one's answers. 0 is the start."""
        raise NotImplementedError


class PpoSettings(RlSettings):
    """InstructGPT's KL weight and clip."""

    stage = "ppo"

    unfinished_penalty: float = Field(1.0, ge=0, description="taken off an empty or cut-off answer's reward")
    minibatches: int = Field(4, ge=1, le=64, description="steps whose answers are sampled together")
    discount: float = Field(1.0, gt=0, le=1, description="GAE's gamma")
    gae_lambda: float = Field(0.95, ge=0, le=1, description="1 trusts rewards alone, and 0 the value head")
    value_weight: float = Field(0.1, ge=0, description="of the value head's loss")
    pretrain_data: str | None = Field(
        None, description="a run folder: its text is mixed in, and shows the tax"
    )
    pretrain_weight: float = Field(1.0, ge=0, description="of that text's loss; 0 only measures the tax")
    pretrain_tokens: Count = Field(8192, description="of that text in a step")

    def sampler_of(self, step: int) -> int:
        return (step - 1) // self.minibatches * self.minibatches


class GrpoSettings(RlSettings):
    """DeepSeekMath's KL weight."""

    stage = "grpo"

    answers: int = Field(8, ge=2, le=MOST_ANSWERS, description="sampled for each prompt")
    batch_size: Count = Field(16, description="prompts in a step, over all ranks")
    kl_weight: float = Field(0.04, ge=0, description="how hard the first weights hold the model")
    max_lag: int = Field(1, ge=0, le=16, description="updates between an answer's sampling and its use")
    loss: Annotated[Literal["clip", "cispo"], AnyCase] = Field("clip", description="how the ratio is bounded")
    max_ratio: float = Field(2.0, ge=1, description="cispo's cap on a token's importance weight")

    def sampler_of(self, step: int) -> int:
        return max(0, step - 1 - self.max_lag)
