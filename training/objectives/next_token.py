"""Cross-entropy on the scored tokens: pretraining and SFT."""

from torch import Tensor

from training.data.batch import Batch, Counts
from training.model.llama import Llama
from training.ops.head.cross_entropy import IGNORED, summed_cross_entropy, target_log_probs


def next_token_loss(model: Llama, batch: Batch, step: Counts) -> dict[str, Tensor]:
    def read(hidden: Tensor, head: Tensor) -> Tensor:
        return model.team.sum(summed_cross_entropy(hidden, head, model.team.own(batch.targets, IGNORED)))

    return {"loss": model(batch.tokens, documents=batch.documents, read=read) / max(1, step.targets)}


def token_log_probs(model: Llama, batch: Batch) -> Tensor:
    """Flat, with 0 for a token that is not scored."""

    def read(hidden: Tensor, head: Tensor) -> Tensor:
        return target_log_probs(hidden, head, model.team.own(batch.targets, IGNORED))

    own = model(batch.tokens, documents=batch.documents, read=read)
    return model.team.whole(own.flatten(), batch.tokens.numel())
