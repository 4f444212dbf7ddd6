"""Remove paragraphs, and drop documents, that repeat earlier ones: DCLM's rule, without its Bloom filter."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import Field

from core.config import Settings
from pipeline.dedup.corpus_stage import CorpusStage, decided, reason_where
from pipeline.dedup.kernels import PROSE_KIND
from pipeline.dedup.ngrams import LineNgrams, line_ngrams
from pipeline.kernels.line_removal import remove_lines
from pipeline.stage import Outcome, Reason, too_high


class ParagraphDedupSettings(Settings):
    ngram: int = Field(13, ge=1, le=64, description="words in an n-gram; shorter lines stay")
    max_seen_in_line: float = Field(
        0.8, ge=0, le=1, description="a line goes if a higher share of its n-grams stood earlier"
    )
    max_seen: float | None = Field(
        0.8,
        ge=0,
        le=1,
        description="a document goes if a higher share of its n-grams stood earlier; null turns the rule off",
    )


class ParagraphDedup(CorpusStage[ParagraphDedupSettings]):
    name = "paragraph_dedup"
    settings_type = ParagraphDedupSettings
    reasons = (
        too_high(name, "mostly_seen", "most of the text stood in earlier documents or lines", "seen"),
        Reason("only_seen_lines", "every line stood in earlier documents", setting="max_seen_in_line"),
    )
    rewrites_text = True

    def _ngrams(self, batch: pa.RecordBatch) -> tuple[LineNgrams, np.ndarray]:
        """With how many each line has."""
        grams = line_ngrams(batch["text"], batch["line_kinds"], self.settings.ngram, fold_numbers=False)
        return grams, np.diff(grams.starts)

    def keys(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        grams, counts = self._ngrams(batch)
        docs = np.repeat(batch["doc"].to_numpy()[grams.rows], counts)
        return pa.record_batch({"key": grams.hashes, "doc": docs, "line": np.repeat(grams.numbers, counts)})

    def decision_query(self) -> str:
        # Each n-gram meets only its first place, so one that is everywhere costs linear time.
        return """
            SELECT doc, line, nullif((earliest >> 32)::BIGINT, doc) AS twin, count(*)::UINTEGER AS seen
            FROM keys JOIN (
                SELECT key, min((doc::HUGEINT << 32) + line) AS earliest FROM keys
                GROUP BY key HAVING count(*) > 1
            ) USING (key)
            WHERE (doc::HUGEINT << 32) + line > earliest GROUP BY ALL
        """

    def apply_decisions(self, batch: pa.RecordBatch, decisions: pa.Table | None) -> Outcome:
        grams, counts = self._ngrams(batch)
        seen = _seen_in_lines(batch, grams, decisions)
        doomed = (seen / counts > self.settings.max_seen_in_line) & (grams.kinds == PROSE_KIND)
        columns = remove_lines(batch, grams.rows[doomed], grams.numbers[doomed])
        seen_in_rows, in_rows = (np.bincount(grams.rows, values, len(batch)) for values in (seen, counts))
        removed = np.bincount(grams.rows[doomed], minlength=len(batch))
        columns["paragraph_dedup_seen"] = pa.array(seen_in_rows / np.maximum(in_rows, 1), mask=in_rows == 0)
        columns["paragraph_dedup_lines_removed"] = pa.array(removed)
        emptied = pc.and_(pc.equal(columns["text"], ""), pa.array(removed > 0))
        reasons = pc.coalesce(self.first_broken(columns), reason_where(emptied, "only_seen_lines"))
        columns["twin"] = pc.if_else(reasons.is_valid(), _main_sources(batch, decisions), None)
        return Outcome(reasons, columns, reason_where(in_rows == 0, "only_short_lines"))


def _seen_in_lines(batch: pa.RecordBatch, grams: LineNgrams, decisions: pa.Table | None) -> np.ndarray:
    if decisions is None:
        return np.zeros(len(grams.rows))
    own = decisions.filter(pc.is_in(decisions["doc"], batch["doc"]))
    rows = np.searchsorted(batch["doc"].to_numpy(), own["doc"].to_numpy())
    lines = np.searchsorted(grams.rows << 32 | grams.numbers, rows << 32 | own["line"].to_numpy())
    return np.bincount(lines, own["seen"].to_numpy(), len(grams.rows))


def _main_sources(batch: pa.RecordBatch, decisions: pa.Table | None) -> pa.StringArray:
    """For each row, the other document where most of its seen n-grams first stood."""
    if decisions is not None:  # of a document's several, `decided` takes the first
        sources = decisions.filter(decisions["twin"].is_valid()).group_by(["doc", "twin"], use_threads=False)
        order = [("seen_sum", "descending"), ("twin", "ascending")]
        decisions = sources.aggregate([("seen", "sum")]).sort_by(order)
    return decided(batch, decisions, "twin", pa.string())
