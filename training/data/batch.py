"""One pass's input, as every source gives it and every objective takes it."""

import dataclasses
from dataclasses import dataclass
from typing import NamedTuple, Self

import torch
from torch import Tensor

from training.ops.attention import Documents
from training.ops.head.cross_entropy import IGNORED


class Counts(NamedTuple):
    """Objectives divide by a whole step's counts, so that splitting a batch never reweights it."""

    tokens: int = 0
    targets: int = 0
    pairs: int = 0  # or rankings
    chosen_targets: int = 0
    attended: int = 0  # each token's sequence length, summed: the FLOPs formula's T
    text_targets: int = 0  # of the pretraining text that PPO mixes in, which `targets` leaves out


class Comparisons(NamedTuple):
    """For each two ranked answers, their places among the batch's sequences."""

    better: Tensor
    worse: Tensor
    weights: Tensor  # those of one prompt add up to 1


class Experience(NamedTuple):
    """What was known of each target when its answer was sampled and rewarded. All are flat."""

    log_probs: Tensor  # under the weights that sampled it
    reference: Tensor  # under the first weights
    advantages: Tensor
    returns: Tensor  # what PPO's value head should have said


@dataclass(frozen=True)
class Batch:
    tokens: Tensor  # (rows, time)
    targets: Tensor  # the same, already shifted
    documents: Documents | None  # None attends over whole rows
    counts: Counts
    names: tuple[str, ...]  # of its documents, for the log
    reference: Tensor | None = None  # for pairs, each sequence's log-probability under the first weights
    comparisons: Comparisons | None = None
    experience: Experience | None = None

    @classmethod
    def idle(cls) -> Self:
        """For a rank with no data left, which must still join the others' collectives. It scores nothing."""
        tokens = torch.zeros(1, 4, dtype=torch.int64)
        unweighted = Comparisons(torch.tensor([0]), torch.tensor([1]), torch.zeros(1))
        return cls(tokens, tokens + IGNORED, Documents.of([2, 2]), Counts(), (), torch.zeros(2), unweighted)

    def to(self, device: torch.device) -> Self:
        if device.type == "cpu":
            return self

        def moved(tensor: Tensor) -> Tensor:
            return tensor.pin_memory().to(device, non_blocking=True)  # so that the host need not wait

        return dataclasses.replace(
            self,
            tokens=moved(self.tokens),
            targets=moved(self.targets),
            documents=self.documents
            and dataclasses.replace(self.documents, starts=moved(self.documents.starts)),
            reference=None if self.reference is None else moved(self.reference),
            comparisons=self.comparisons and Comparisons(*map(moved, self.comparisons)),
            experience=self.experience and Experience(*map(moved, self.experience)),
        )
