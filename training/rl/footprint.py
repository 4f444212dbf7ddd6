"""The memory that sampling needs on each rank, beside the trainer's."""

from training.config.rl_settings import PpoSettings, RlSettings
from training.model.hub_config import read_shape
from training.model.shape import Shape
from training.rl.grading import Rewards


def held_bytes(shape: Shape, settings: RlSettings, rewards: Rewards, longest: int, ranks: int) -> int:
    """Whole copies of the sampler, the reference and the reward model, and a full KV cache."""
    parameters = shape.parameters * (2 if settings.kl_weight else 1)
    parameters += read_shape(rewards.model).parameters if rewards.model else 0
    steps = settings.minibatches if isinstance(settings, PpoSettings) else 1
    rows = min(settings.sampling_rows, steps * settings.answers * -(-settings.batch_size // ranks))
    cache = rows * longest * 2 * shape.layers * shape.kv_heads * shape.head_width
    return (parameters + cache) * (4 if settings.precision == "fp32" else 2)
