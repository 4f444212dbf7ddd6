"""The memory that sampling needs on each rank, beside the trainer's."""

from dataclasses import replace

from core.errors import UsageError
from training.config.rl_settings import PpoSettings, RlSettings
from training.launch.hardware import Hardware
from training.launch.memory import Memory, gigabytes
from training.model.hub_config import read_shape
from training.model.shape import Shape
from training.rl.grading import Rewards


def with_sampling(
    memory: Memory,
    shape: Shape,
    settings: RlSettings,
    rewards: Rewards,
    longest: int,
    hardware: Hardware,
    ranks: int,
) -> Memory:
    """Whole copies of the sampler, the reference and the reward model, and a full KV cache."""
    parameters = shape.parameters * (2 if settings.kl_weight else 1)
    parameters += read_shape(rewards.model).parameters if rewards.model else 0
    steps = settings.minibatches if isinstance(settings, PpoSettings) else 1
    rows = min(settings.sampling_rows, steps * settings.answers * -(-settings.batch_size // ranks))
    cache = rows * longest * 2 * shape.layers * shape.kv_heads * shape.head_width
    sharing = hardware.sharing_memory(ranks)
    copies, cached = (
        sharing * count * (4 if settings.precision == "fp32" else 2) for count in (parameters, cache)
    )
    if memory.fixed <= hardware.memory < memory.fixed + copies + cached:
        raise UsageError(
            f"beside the trainer's {gigabytes(memory.fixed)}, sampling needs about {gigabytes(copies)} "
            f"for whole models and {gigabytes(cached)} for its cache, of {gigabytes(hardware.memory)}. "
            "Lower sampling_rows or answer_tokens, set kl_weight=0, or choose a smaller --model or --reward."
        )
    return replace(memory, fixed=memory.fixed + copies + cached)
