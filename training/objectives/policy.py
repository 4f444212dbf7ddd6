"""The losses of PPO (Schulman et al. 2017; Ouyang et al. 2022) and GRPO (Shao et al. 2024), per token."""

from dataclasses import dataclass

import torch
from torch import Tensor

from training.config.rl_settings import GrpoSettings, PpoSettings, RlSettings
from training.data.batch import Batch, Counts, Experience
from training.model.llama import Llama
from training.ops.head.cross_entropy import IGNORED, target_log_probs

LARGEST_LOG_RATIO = 20  # so that exp() stays finite for a token that has become all but impossible


@dataclass(frozen=True)
class Policy:
    """The distribution that answers are sampled from, which is the one that must be trained."""

    vocab_size: int  # the head's later rows are padding
    temperature: float

    def read(self, model: Llama, batch: Batch, text: bool = False) -> tuple[Tensor, Tensor]:
        """Flat: the targets' log-probabilities, and the values before them or zeros. `text` is not cooled."""
        targets = model.team.own(batch.targets, IGNORED).flatten()

        def heads(hidden: Tensor, head: Tensor) -> Tensor:
            cooled = hidden if text else hidden / self.temperature
            # Prompts are a large part of the tokens, and need no logits.
            scored = (targets != IGNORED).index_fill(0, hidden.new_zeros(1).long(), True)
            log_probs = target_log_probs(
                cooled.flatten(0, 1)[scored], head[: self.vocab_size], targets[scored]
            )
            spread = log_probs.new_zeros(len(scored)).masked_scatter(scored, log_probs)
            values = (
                hidden.flatten(0, 1).float() @ model.score.weight[0].float() if model.score else 0 * spread
            )
            return torch.stack([spread, values], 1)

        own = model(batch.tokens, documents=batch.documents, read=heads)
        log_probs, values = model.team.whole(own, batch.tokens.numel()).T
        return log_probs, values


def ppo_loss(
    model: Llama, batch: Batch, step: Counts, policy: Policy, settings: PpoSettings
) -> dict[str, Tensor]:
    """A batch with no experience is pretraining text. The KL penalty is in the advantages already."""
    log_probs, values = policy.read(model, batch, text=batch.experience is None)
    seen, weights = _experience(batch, step)
    ratio = _ratio(log_probs, seen.log_probs)
    gain, clipped = _clipped_gain(ratio, seen.advantages, settings.clip)
    terms = {"policy_loss": -gain, "value_loss": (values - seen.returns).square() / 2, "clipped": clipped}
    means = _means(terms | _drift(log_probs, ratio, seen, settings), weights)
    text_loss = -log_probs.sum() * (batch.experience is None) / max(1, step.text_targets)
    loss = means["policy_loss"] + settings.value_weight * means["value_loss"]
    mixed = {"pretrain_loss": text_loss} if step.text_targets else {}
    return {"loss": loss + settings.pretrain_weight * text_loss, **means, **mixed}


def grpo_loss(
    model: Llama, batch: Batch, step: Counts, policy: Policy, settings: GrpoSettings
) -> dict[str, Tensor]:
    """The ratio is to the weights that sampled, so it corrects both terms for the answers' age."""
    log_probs, _ = policy.read(model, batch)
    seen, weights = _experience(batch, step)
    ratio = _ratio(log_probs, seen.log_probs)
    if settings.loss == "cispo":  # MiniMax-M1 (2025): a capped token still teaches
        gain = ratio.detach().clamp(max=settings.max_ratio) * seen.advantages * log_probs
        clipped = ratio > settings.max_ratio
    else:
        gain, clipped = _clipped_gain(ratio, seen.advantages, settings.clip)
    means = _means(
        {"policy_loss": -gain, "clipped": clipped} | _drift(log_probs, ratio, seen, settings), weights
    )
    return {"loss": means["policy_loss"] + settings.kl_weight * means.get("kl", 0), **means}


def _experience(batch: Batch, step: Counts) -> tuple[Experience, Tensor]:
    """With each token's weight in the step's mean."""
    weights = (batch.targets.flatten() != IGNORED) / max(1, step.targets)
    if batch.experience:
        return batch.experience, weights
    nothing = torch.zeros_like(weights)
    return Experience(nothing, nothing, nothing, nothing), nothing


def _ratio(log_probs: Tensor, other: Tensor) -> Tensor:
    return (log_probs - other).clamp(-LARGEST_LOG_RATIO, LARGEST_LOG_RATIO).exp()


def _clipped_gain(ratio: Tensor, advantages: Tensor, clip: float) -> tuple[Tensor, Tensor]:
    free, bounded = ratio * advantages, ratio.clamp(1 - clip, 1 + clip) * advantages
    return torch.minimum(free, bounded), bounded < free


def _drift(log_probs: Tensor, ratio: Tensor, seen: Experience, settings: RlSettings) -> dict[str, Tensor]:
    """`kl` is Schulman's estimate of the distance from the first weights, which is never negative."""
    reference = _ratio(seen.reference, log_probs)
    kl = {"kl": ratio * (reference - reference.log() - 1)} if settings.kl_weight else {}  # else none is kept
    return kl | {"ratio_gap": (ratio - 1).abs()}


def _means(terms: dict[str, Tensor], weights: Tensor) -> dict[str, Tensor]:
    return {name: (term * weights).sum() for name, term in terms.items()}
