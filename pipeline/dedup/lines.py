"""Remove lines that many documents share, such as cookie notices (Llama 3, section 3.1.1)."""

import numpy as np
import pyarrow as pa
from pydantic import Field

from core.config import Settings
from core.hashing import hash_strings, scramble
from pipeline.dedup.corpus_stage import CorpusStage, reason_where
from pipeline.dedup.folding import line_folding
from pipeline.dedup.kernels import hash_prose_lines
from pipeline.kernels.buffers import string_buffers
from pipeline.kernels.line_removal import without_lines
from pipeline.stage import Outcome, Reason

REMOVED_LINES, REMOVED_LINE = "removed_lines", pa.struct({"line": pa.string(), "removed": pa.int64()})


class LineDedupSettings(Settings):
    max_occurrences: int = Field(6, ge=1, description="the most documents of a bucket that a line may be in")
    bucket_documents: int = Field(30_000_000, ge=1, lt=1 << 62, description="records read into each bucket")


class LineDedup(CorpusStage[LineDedupSettings]):
    name = "line_dedup"
    version = 2
    settings_type = LineDedupSettings
    reasons = (
        Reason("only_repeated_lines", "every line is in many other documents", setting="max_occurrences"),
    )
    rewrites_text = True

    def keys(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        hashes, rows, lines = hash_prose_lines(
            *string_buffers(batch["text"]), *string_buffers(batch["line_kinds"]), line_folding()
        )
        docs = batch["doc"].to_numpy()[rows]
        keys = scramble(hashes, docs // self.settings.bucket_documents)
        # Exact copies count once even without MinHash, or they would erase each other.
        texts = hash_strings(batch["text"])[rows]
        return pa.record_batch({"key": keys, "doc": docs, "line": lines, "text": texts})

    def decision_query(self) -> str:
        # A line's first place also carries how often it is removed, for the list of the most-removed lines.
        return f"""
            SELECT doc, line, if((doc, line) = first_place, places, 0) AS removed FROM keys JOIN (
                SELECT key, count(*) AS places, min((doc, line)) AS first_place FROM keys WHERE key IN (
                    SELECT key FROM (SELECT DISTINCT key, text FROM keys)
                    GROUP BY key HAVING count(*) > {self.settings.max_occurrences}
                ) GROUP BY key
            ) USING (key)
        """

    def apply_decisions(self, batch: pa.RecordBatch, decisions: pa.Table | None) -> Outcome:
        texts, kinds = batch["text"].to_pylist(), batch["line_kinds"].to_pylist()
        removed = np.zeros(len(batch), np.int64)
        first_seen: list[list[tuple[str, int]] | None] = [None] * len(batch)
        if decisions is not None:
            ordered = decisions.sort_by("doc")
            docs, lines, totals = (ordered[name].to_numpy() for name in ("doc", "line", "removed"))
            firsts = np.searchsorted(docs, batch["doc"].to_numpy())
            removed = np.searchsorted(docs, batch["doc"].to_numpy(), side="right") - firsts
            for row in np.flatnonzero(removed):
                own = slice(firsts[row], firsts[row] + removed[row])
                doomed = dict(zip(lines[own].tolist(), totals[own].tolist(), strict=True))
                split = texts[row].split("\n")
                first_seen[row] = [(split[line], total) for line, total in doomed.items() if total]
                texts[row], kinds[row] = without_lines(split, kinds[row], doomed)
        columns = {
            "text": pa.array(texts, pa.string()),
            "line_kinds": pa.array(kinds, pa.string()),
            "line_dedup_lines_removed": pa.array(removed),
            REMOVED_LINES: pa.array(first_seen, pa.list_(REMOVED_LINE)),
        }
        return Outcome(
            reason_where(np.array([not text for text in texts], bool), "only_repeated_lines"), columns
        )
