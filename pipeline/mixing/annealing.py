"""The annealing split: a small mix of its own, from each group's best documents."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pipeline.mixing.mix import Quota, Sampler

SCORES = ("quality_score", "domain_math_score", "domain_code_score")
JITTER = 0.01  # of a score. It spreads equal scores over many bins, which bounds the search for the cut


def scores(documents: pa.RecordBatch) -> pa.Array:
    """From 0 to 1: the quality model's, or for math and code the domain model's. Null without either."""

    def column(name: str) -> pa.Array:
        present = name in documents.column_names
        return documents[name].cast(pa.float32()) if present else pa.nulls(len(documents), pa.float32())

    domain = documents["domain"]
    technical = [pc.if_else(pc.equal(domain, d), column(f"domain_{d}_score"), None) for d in ("math", "code")]
    return pc.coalesce(column("quality_score"), *technical)


class BestFirst(Sampler):
    @classmethod
    def beside(cls, main: Sampler, tokens: int = 1) -> Self | None:
        """None if the mix has no annealing split. `tokens` are the training split's."""
        if (own := main.mix.annealing) is None:
            return None
        budget = max(1, round(tokens * own.fraction))
        mix = main.mix.model_copy(update={"shares": own.shares, "tokens": budget})
        return cls(mix, main.tokenize)

    def draws(self, rows: pa.Table) -> np.ndarray:
        """A document without a score counts as 0."""
        shortfall = 1 - np.clip(rows["score"].fill_null(0).to_numpy().astype(np.float64), 0, 1)
        chance = super().draws(rows).astype(np.float64) / 2**63
        return ((shortfall + JITTER * chance) / (1 + 2 * JITTER) * 2**63).astype(np.uint64)

    def _allocate(self, shares: np.ndarray, available: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """No document twice, and an absent group is only a shortfall."""
        asked = np.rint((self.mix.tokens or 0) * shares).astype(np.int64)
        return asked, np.minimum(asked, available)


@dataclass(frozen=True)
class Mixture:
    """A sampler with the quotas that it found in the corpus."""

    sampler: Sampler
    quotas: list[Quota]
    annealing: list[Quota]  # empty without that split

    def copies(self, rows: pa.Table) -> np.ndarray:
        return self.sampler.copies(rows, self.quotas)

    def annealing_groups(self, rows: pa.Table) -> pa.StringArray:
        """Null for a document that is not in the annealing split."""
        if (best := BestFirst.beside(self.sampler)) is None:
            return pa.nulls(len(rows), pa.string())
        return pa.array(best.names).take(
            pa.array(best.groups(rows), mask=best.copies(rows, self.annealing) == 0)
        )
