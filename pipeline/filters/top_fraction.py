"""Keep the documents whose quality score is among the corpus's best."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import Field

from core.config import Settings
from core.hashing import hash_strings, scramble
from pipeline.dedup.corpus_stage import SummaryStage, reason_where
from pipeline.stage import Outcome, Reason

SCORE = "quality_score"
IGNORED_BITS = 10  # of a float32. Scores within about one part in 8,000 then tie, which bounds the summary
DRAW_SALT = 0x70F  # so that the draw is unrelated to the mix's


class TopFractionSettings(Settings):
    keep: float = Field(0.1, gt=0, le=1, description="The share of the scored documents that is kept")


class TopFraction(SummaryStage[TopFractionSettings]):
    name = "top_fraction"
    settings_type = TopFractionSettings
    reasons = (Reason("below_top_fraction", "its quality score is not among the best", setting="keep"),)

    def keys(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        levels, counts = np.unique(_levels(batch[SCORE].drop_null()), return_counts=True)
        return pa.record_batch({"key": levels, "count": counts})

    def summarize(self, totals: pa.Table) -> pa.Table:
        """The level at the cut, and the share of its documents that is kept."""
        levels, counts = (totals[name].to_numpy()[::-1] for name in ("key", "count"))
        above = counts.cumsum() - counts
        wanted = max(1, round(self.settings.keep * counts.sum()))
        last = np.flatnonzero(above < wanted)[-1:]
        return pa.table({"level": levels[last], "share": (wanted - above[last]) / counts[last]})

    def apply_decisions(self, batch: pa.RecordBatch, decisions: pa.Table | None) -> Outcome:
        unscored = batch[SCORE].is_null()
        below = np.zeros(len(batch), bool)
        if decisions:
            [cut] = decisions.to_pylist()
            levels = _levels(batch[SCORE].fill_null(0))
            unlucky = scramble(hash_strings(batch["id"]), DRAW_SALT) / 2**64 > cut["share"]
            below = (levels < cut["level"]) | ((levels == cut["level"]) & unlucky)
        dropped = pc.and_not(pa.array(below), unscored)
        return Outcome(
            reason_where(dropped, self.reasons[0].name), skipped=reason_where(unscored, "no_score")
        )


def _levels(scores: pa.Array) -> np.ndarray:
    """The bits of a float that is not negative rise with it."""
    return (np.abs(scores.to_numpy().astype(np.float32)).view(np.uint32) >> IGNORED_BITS).astype(np.uint64)
