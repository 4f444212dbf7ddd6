"""The ranks that work on one batch. Each holds an equal run of its tokens, read row after row."""

from dataclasses import dataclass

from torch import Tensor
from torch.nn.functional import pad

from training.parallel.group import Group

ALONE = Group()


@dataclass(frozen=True)
class Team:
    """The default is one rank alone."""

    members: Group = ALONE
    tensor: Group = ALONE  # whose runs are neighbours
    context: Group = ALONE

    def own(self, whole: Tensor, padding: int = 0) -> Tensor:
        """This rank's run of (rows, time), as one row. Alone, a rank keeps the rows as they are."""
        size = self.members.size
        if size == 1:
            return whole
        return pad(whole.flatten(), (0, -whole.numel() % size), value=padding).view(size, 1, -1)[
            self.members.rank
        ]

    def whole(self, own: Tensor, tokens: int) -> Tensor:
        """All `tokens` tokens' values, from this rank's (its tokens, ...)."""
        return self.members.joined(own)[:tokens]

    def sum(self, own: Tensor) -> Tensor:
        return own if self.members.size == 1 else self.members.joined(own[None]).sum(0)
