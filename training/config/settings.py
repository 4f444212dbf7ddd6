"""Every setting of the stages that learn from stored data."""

import itertools
import re
from decimal import Decimal
from typing import Annotated, Any, ClassVar, Literal, Self

import pydantic
from pydantic import Field

from core.config import Settings
from training.accounts.record import Stage
from training.model.shape import Shape

_COUNT = re.compile(r"(\d+(?:\.\d+)?(?:e\+?\d{1,2})?)\s*([kmbt]?)")
_THOUSANDS = re.compile(r"[,_](?=\d{3}(?!\d))")


def _as_count(value: Any) -> Any:
    """People write 2.5B, 4e6 and 100,000."""
    if isinstance(value, bool):
        raise ValueError("give a number")
    if isinstance(value, str) and (match := _COUNT.fullmatch(_THOUSANDS.sub("", value.strip().lower()))):
        return Decimal(match[1]) * 1000 ** "_kmbt".index(match[2] or "_")
    return value


def _lowered(value: Any) -> Any:
    return value.strip().lower() if isinstance(value, str) else value


def _listed(value: Any) -> Any:
    return [value] if isinstance(value, str) else value or []


Count = Annotated[int, pydantic.BeforeValidator(_as_count), Field(gt=0, le=10**15)]
Length = Annotated[int, Field(ge=2, le=1 << 24)]
Fraction = Annotated[float, Field(ge=0, lt=1)]
AnyCase = pydantic.BeforeValidator(_lowered)


class Operations(Settings):
    """How a run is carried out. These may change when it is resumed."""

    precision: Annotated[Literal["auto", "fp32", "bf16", "fp16"], AnyCase] = Field(
        "auto", description="of the arithmetic; auto is bf16 on a GPU (fp16 before Ampere) and fp32 on a CPU"
    )
    micro_batch_tokens: Count | None = Field(
        None, description="tokens in one pass of a rank, or of a team; null fits memory"
    )
    activation_checkpointing: bool = Field(False, description="recompute each block in the backward pass")
    compile: bool | None = Field(None, description="use torch.compile; null does for pretraining on a GPU")
    fp8: bool = Field(False, description="let the blocks multiply in FP8, if the GPU can and it is faster")
    tune: bool = Field(True, description="prove and time the kernels before the first step")
    recheck_every: int = Field(
        1000, ge=0, description="one step in so many is compared with the reference; 0 is none"
    )
    tensor_ranks: int = Field(1, gt=0, description="ranks that split each block's matrices")
    context_ranks: int = Field(1, gt=0, description="ranks that split each row's tokens")
    shard_ranks: int | None = Field(
        None, gt=0, description="ranks that share one copy of the model, such as a node's; null is all"
    )
    checkpoint_every: Count = Field(500, description="steps")
    keep_checkpoints: int = Field(2, ge=2, description="the newest are kept")
    validate_every: Count = Field(500, description="steps")
    validation_tokens: Count = Field(1 << 20, description="the most that one validation reads")
    spike_sigmas: float = Field(6, ge=0, description="deviations that make a spike; 0 allows any finite step")
    hang_seconds: float = Field(600, gt=0, le=10**6, description="silence after which the ranks restart")
    max_restarts: int = Field(3, ge=0, description="in a row, with no new checkpoint between them")
    trackers: Annotated[
        tuple[Annotated[Literal["tensorboard", "wandb"], AnyCase], ...], pydantic.BeforeValidator(_listed)
    ] = Field((), description="where else the metrics go")
    watts: float | None = Field(None, gt=0, description="for each GPU or core; null is the GPU's rating")
    kg_co2_per_kwh: float = Field(0.414, ge=0, description="of the grid; this one is Llama 3.1's")
    intended_use: str = Field(
        "Research on language models and on the data that they learn from.", description="for the model card"
    )
    excluded_use: str = Field(
        "Decisions about people; medical, legal or financial advice; any use where a wrong or offensive "
        "answer does harm.",
        description="for the model card",
    )


class TrainSettings(Operations):
    stage: ClassVar[Stage]

    steps: Count | None = Field(None, description="the run's length, as --steps")
    tokens: Count | None = Field(None, description="the run's length, as --tokens")
    seed: int = Field(0, ge=0, lt=1 << 32, description="of the first weights and the data's order")
    sequence_length: Length = Field(2048, description="tokens in a row, or in the longest chat")
    lr: float = Field(1e-5, gt=0, description="the peak learning rate")
    warmup_steps: int | None = Field(None, ge=0, description="null is a twentieth of the run, up to 2,000")
    decay: Annotated[Literal["cosine", "linear"], AnyCase] = Field("cosine", description="the decay's curve")
    decay_steps: int | None = Field(None, ge=0, description="the last steps decay; null is all after warm-up")
    final_lr_ratio: float = Field(0.1, ge=0, le=1, description="where the decay ends, as a share of `lr`")
    optimizer: Annotated[Literal["adamw", "muon"], AnyCase] = Field(
        "adamw", description="muon takes the blocks' matrices, and leaves the rest to AdamW"
    )
    muon_momentum: Fraction = Field(0.95, description="Muon's")
    betas: tuple[Fraction, Fraction] = Field((0.9, 0.95), description="AdamW's")
    adam_eps: float = Field(1e-8, gt=0, description="AdamW's")
    weight_decay: float = Field(0.1, ge=0, description="of matrices; norms have none")
    clip_norm: float = Field(1.0, ge=0, description="the largest gradient norm; 0 does not clip")

    @pydantic.model_validator(mode="after")
    def _one_length(self) -> Self:
        if self.steps and self.tokens:
            raise ValueError("give steps or tokens, not both")
        return self

    @pydantic.model_validator(mode="after")
    def _no_fp8_beside_a_reference(self) -> Self:
        if self.fp8 and self.stage in ("dpo", "ppo", "grpo"):
            raise ValueError("leave out fp8, whose rounding would count as drift from the first weights")
        return self


class Phase(Settings):
    """A change in mid-run. What it leaves out stays as it was."""

    after_tokens: Annotated[int, pydantic.BeforeValidator(_as_count)] = Field(
        ge=0, le=10**15, description="it starts at the first step after so many"
    )
    batch_tokens: Count | None = Field(None, description="ramps the batch")
    sequence_length: Length | None = Field(None, description="extends the context")
    rope_theta: float | None = Field(None, gt=1, description="a new base for the longer context")


class Anneal(Settings):
    tokens: Count = Field(description="the run's last tokens, over which the rate falls linearly to 0")
    data: str | None = Field(None, description="RUN/annealing, or a run with a better mix; null is --data")
    checkpoints: int = Field(4, gt=0, description="evenly spaced weights whose average is the result")


class PretrainSettings(TrainSettings):
    stage = "pretrain"

    model: Shape | None = Field(None, description="the shape of a new model")
    lr: float = Field(3e-4, gt=0, description="the peak learning rate")
    budget_tokens: Count | None = Field(
        None, description="the length without steps or tokens, cut to 4 epochs; null is one pass"
    )
    batch_tokens: Count = Field(1 << 19, description="in a step, over all ranks; rounded down to whole rows")
    mask: Annotated[Literal["document", "causal"], AnyCase] = Field(
        "document", description="causal lets a packed document see those before it"
    )
    phases: tuple[Phase, ...] = Field((), description="changes of batch size and context")
    anneal: Anneal | None = Field(None, description="a last phase on better data")

    @pydantic.field_validator("phases")
    @classmethod
    def _in_order(cls, phases: tuple[Phase, ...]) -> tuple[Phase, ...]:
        if any(a.after_tokens >= b.after_tokens for a, b in itertools.pairwise(phases)):
            raise ValueError("list the phases by rising after_tokens")
        return phases


class ChatSettings(TrainSettings):
    weight_decay: float = Field(0.0, ge=0, description="of matrices; norms have none")
    epochs: float = Field(1, gt=0, le=10**6, description="the length without steps or tokens")
    batch_size: Count = Field(64, description="chats or pairs in a step, over all ranks")
    validation_share: Fraction = Field(0.05, description="of the prompts, held out")
    max_bad_rows: int = Field(0, ge=0, description="so many unusable rows are dropped and counted")


class SftSettings(ChatSettings):
    stage = "sft"


class RewardSettings(ChatSettings):
    stage = "reward"


class DpoSettings(ChatSettings):
    """Llama 3's values."""

    stage = "dpo"

    beta: float = Field(0.1, gt=0, description="how hard the reference holds the model")
    nll_weight: float = Field(0.2, ge=0, description="of the chosen answers' mean cross-entropy")
    mask_format_tokens: bool = Field(True, description="leave end-of-turn tokens out of the loss")
