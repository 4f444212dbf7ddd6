"""The number of tokens that every model of an ablation trains on."""

from collections.abc import Mapping
from pathlib import Path

from core.errors import UsageError
from training.config.settings import PretrainSettings
from training.data.lineage import unique_tokens


def with_equal_tokens(settings: PretrainSettings, corpora: Mapping[str, Path]) -> PretrainSettings:
    """Unless the user gave a length, whole steps within the smallest corpus, so that no arm repeats data."""
    sizes = {name: unique_tokens(folder) for name, folder in corpora.items()}
    smallest = min(sizes, key=sizes.__getitem__)
    step = max([settings.batch_tokens, *(phase.batch_tokens or 0 for phase in settings.phases)])
    if sizes[smallest] < step:
        raise UsageError(
            f"the recipe {smallest} keeps {sizes[smallest]:,} tokens, and one step reads {step:,}. "
            f"`crawlmill report {corpora[smallest]}` shows what dropped the rest. "
            "Give more input, or lower pretrain.batch_tokens."
        )
    if settings.steps or settings.tokens:
        return settings
    fitting = sizes[smallest] - step + 1  # the schedule rounds up to a whole step
    return settings.model_copy(update={"tokens": min(fitting, settings.budget_tokens or fitting)})
