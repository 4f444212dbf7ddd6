"""A reward model's loss on ranked answers (Ouyang et al. 2022). A pair is a ranking of two."""

from torch import Tensor
from torch.nn.functional import logsigmoid

from training.data.batch import Batch, Counts
from training.model.llama import Llama
from training.ops.attention import Documents


def sequence_scores(model: Llama, tokens: Tensor, documents: Documents) -> Tensor:
    """From each packed sequence's last token. There is no padding to be mistaken for it."""
    last, alone = documents.starts[1:] - 1, model.team.members.size == 1

    def read(hidden: Tensor, head: Tensor) -> Tensor:
        states = hidden.flatten(0, 1)  # in a team, the ranks' shares of scores must be of one length
        return (states[last] if alone else states).float() @ head[0].float()

    scores = model(tokens, documents=documents, read=read)
    return scores if alone else model.team.whole(scores, tokens.numel())[last]


def reward_loss(model: Llama, batch: Batch, step: Counts) -> dict[str, Tensor]:
    """Each answer is read once, however many pairs it is in, and each prompt weighs the same."""
    assert batch.documents and batch.comparisons
    scores = sequence_scores(model, batch.tokens, batch.documents)
    better, worse = scores[batch.comparisons.better], scores[batch.comparisons.worse]
    weights = batch.comparisons.weights / max(1, step.pairs)
    terms = {
        "loss": -logsigmoid(better - worse),
        "accuracy": ((better - worse).sign() + 1) / 2,
        "margin": better - worse,
        "chosen_reward": better,
        "rejected_reward": worse,
    }
    return {name: (term * weights).sum() for name, term in terms.items()}
