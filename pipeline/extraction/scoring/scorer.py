"""The block scorer: tables of word weights and two passes of boosted trees."""

from dataclasses import dataclass, fields
from functools import cache
from pathlib import Path
from typing import Any, Self

import numpy as np

from pipeline.extraction.scoring.columns import as_matrix
from pipeline.extraction.scoring.context import add_context
from pipeline.extraction.scoring.features import describe
from pipeline.extraction.scoring.forest import Forest
from pipeline.extraction.scoring.layout import Layout
from pipeline.extraction.scoring.lexicon import Lexicon, weigh

BUNDLED = Path(__file__).parents[1] / "data" / "block_scorer.npz"
SETTLED = 0.03  # a block that scores less needs no second pass


@dataclass(frozen=True)
class Scorer:
    lexicon: Lexicon
    first: Forest
    second: Forest
    features: list[str]  # the names of the columns that the trees were fitted to

    def probabilities(self, page: Layout) -> np.ndarray:
        """For each block, the chance that it is main text."""
        rows = weigh(page, self.lexicon, describe(page))
        matrix = as_matrix(rows)
        scores = self.first.probabilities(matrix)
        add_context(page, scores, rows)
        doubtful = scores > SETTLED
        scores[doubtful] = self.second.probabilities(matrix[doubtful])
        return scores

    def save(self, path: Path) -> None:
        parts = {part: vars(getattr(self, part)) for part in ("lexicon", "first", "second")}
        arrays = {f"{part}.{name}": array for part, named in parts.items() for name, array in named.items()}
        np.savez_compressed(path, features=self.features, **arrays)

    @classmethod
    def load(cls, path: Path) -> Self:
        with np.load(path) as arrays:

            def read(part: str, kind: type) -> Any:
                return kind(*(arrays[f"{part}.{field.name}"] for field in fields(kind)))

            lexicon, first, second = read("lexicon", Lexicon), read("first", Forest), read("second", Forest)
            return cls(lexicon, first, second, arrays["features"].tolist())


@cache
def bundled_scorer() -> Scorer:
    return Scorer.load(BUNDLED)
