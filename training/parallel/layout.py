"""How a run's ranks divide its work. No torch here.

Tensor ranks are neighbours, as they talk the most. Context ranks come next, and then other teams.
"""

import math
from dataclasses import dataclass
from typing import Self

from core.errors import UsageError
from training.config.settings import Operations
from training.model.shape import Shape


@dataclass(frozen=True)
class Layout:
    ranks: int
    tensor: int
    context: int
    holders: int  # of one copy of the model, tensor ranks included

    @classmethod
    def of(cls, settings: Operations, ranks: int) -> Self:
        tensor, context = settings.tensor_ranks, settings.context_ranks
        layout = cls(ranks, tensor, context, settings.shard_ranks or ranks)
        if ranks % layout.team:
            raise UsageError(
                f"tensor_ranks ({tensor}) times context_ranks ({context}) must divide the {ranks} rank(s). "
                f"Lower them, or give --ranks a multiple of {layout.team}."
            )
        if ranks % layout.holders:
            raise UsageError(f"shard_ranks ({layout.holders}) must divide the {ranks} rank(s).")
        if layout.holders % tensor:
            raise UsageError(
                f"shard_ranks ({layout.holders}) counts all ranks that share a copy of the model, "
                f"so make it a multiple of tensor_ranks ({tensor})."
            )
        return layout

    @property
    def team(self) -> int:
        """Ranks that work on the same batch."""
        return self.tensor * self.context

    @property
    def teams(self) -> int:
        return self.ranks // self.team

    @property
    def shards(self) -> int:
        """Into which FSDP cuts a tensor rank's weights."""
        return self.holders // self.tensor

    @property
    def copies(self) -> int:
        return self.ranks // self.holders

    def check(self, shape: Shape) -> None:
        if (most := math.gcd(shape.kv_heads, shape.ffn_width)) % self.tensor:
            raise UsageError(
                f"tensor_ranks ({self.tensor}) must divide the model's kv_heads ({shape.kv_heads}) and "
                f"ffn_width ({shape.ffn_width}). Choose {_divisors(most)}; context_ranks can split further."
            )
        if shape.heads % self.team:
            raise UsageError(
                f"tensor_ranks ({self.tensor}) times context_ranks ({self.context}) must divide the model's "
                f"{shape.heads} heads. For context_ranks, choose {_divisors(shape.heads // self.tensor)}."
            )

    def summary(self) -> list[str]:
        if self.team == 1:
            return []
        return [
            f"{self.teams:,} team(s) of {self.tensor} tensor x {self.context} context ranks share each pass, "
            f"and {self.holders:,} rank(s) share a copy of the model."
        ]


def _divisors(number: int) -> str:
    *smaller, last = (str(each) for each in range(1, number + 1) if number % each == 0)
    return f"{', '.join(smaller)} or {last}" if smaller else last
