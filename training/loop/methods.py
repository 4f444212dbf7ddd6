"""What sets one stage apart from another: its objective, and the feed of its batches."""

from functools import partial

from training.config.rl_settings import GrpoSettings, PpoSettings
from training.config.settings import DpoSettings, RewardSettings
from training.data.sources import Share
from training.launch.job import Job
from training.loop.feed import Feed, StoredFeed
from training.loop.trainer import Trainer
from training.objectives import Objective
from training.objectives.dpo import dpo_loss
from training.objectives.next_token import next_token_loss
from training.objectives.policy import Policy, grpo_loss, ppo_loss
from training.objectives.reward import reward_loss
from training.rl.prompts import PromptSource
from training.rl.rollouts import Rollouts


def objective_of(job: Job) -> Objective:
    match settings := job.settings:
        case RewardSettings():
            return reward_loss
        case DpoSettings():
            return partial(dpo_loss, beta=settings.beta, nll_weight=settings.nll_weight)
        case PpoSettings():
            return partial(
                ppo_loss, policy=Policy(job.tokenizer.vocab_size, settings.temperature), settings=settings
            )
        case GrpoSettings():
            return partial(
                grpo_loss, policy=Policy(job.tokenizer.vocab_size, settings.temperature), settings=settings
            )
    return next_token_loss


def feed_of(job: Job, trainer: Trainer, share: Share) -> Feed:
    if isinstance(job.source, PromptSource):
        return Rollouts(job, trainer, share)
    return StoredFeed(job.source, job.schedule, trainer, share)
