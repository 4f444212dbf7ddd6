"""MinHash LSH: documents that share a band of their signatures are near-duplicates."""

import numpy as np
import pyarrow as pa
from pydantic import Field

from core.config import Settings
from core.hashing import scramble
from pipeline.dedup.clusters import cluster
from pipeline.dedup.corpus_stage import CorpusStage, decided, reason_where
from pipeline.dedup.folding import word_folding
from pipeline.dedup.kernels import minhash_signatures
from pipeline.kernels.buffers import string_buffers
from pipeline.stage import Outcome, Reason


class MinHashSettings(Settings):
    ngram: int = Field(5, ge=1, le=64, description="words in a shingle")
    bands: int = Field(
        14, ge=1, le=512, description="bands in a signature; one equal band links two documents"
    )
    rows: int = Field(8, ge=1, le=64, description="hashes in a band")
    fold_numbers: bool = Field(False, description="count every number as the same word")
    seed: int = Field(0, ge=0, lt=1 << 32, description="chooses the hash functions")


class MinHash(CorpusStage[MinHashSettings]):
    name = "minhash"
    settings_type = MinHashSettings
    reasons = (Reason("near_duplicate", "nearly the same text as another document", setting="bands"),)
    combine = staticmethod(cluster)

    def permutations(self) -> tuple[np.ndarray, np.ndarray]:
        """Multipliers (odd, so that each is a permutation) and addends."""
        draws = scramble(
            np.arange(self.settings.bands * self.settings.rows, dtype=np.uint64), self.settings.seed
        )
        return (draws >> np.uint64(32)).astype(np.uint32) | np.uint32(1), draws.astype(np.uint32)

    def signatures(self, texts: pa.StringArray) -> np.ndarray:
        fold_numbers, ngram = self.settings.fold_numbers, self.settings.ngram
        folding = word_folding(fold_numbers)
        return minhash_signatures(*string_buffers(texts), folding, fold_numbers, ngram, *self.permutations())

    def keys(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        bands, rows = self.settings.bands, self.settings.rows
        signatures = self.signatures(batch["text"]).reshape(len(batch), bands, rows)
        keys = scramble(np.zeros((len(batch), bands), np.uint64), np.arange(bands))
        for row in range(rows):
            keys = scramble(keys, signatures[:, :, row])
        return pa.record_batch({"key": keys.ravel(), "doc": np.repeat(batch["doc"].to_numpy(), bands)})

    def decision_query(self) -> str:
        # Linking each to the first of its bucket, not to all, keeps a huge cluster linear.
        return """
            SELECT DISTINCT doc, twin FROM keys
            JOIN (SELECT key, min(doc) AS twin FROM keys GROUP BY key HAVING count(*) > 1) USING (key)
            WHERE doc <> twin
        """

    def apply_decisions(self, batch: pa.RecordBatch, decisions: pa.Table | None) -> Outcome:
        twin = decided(batch, decisions, "twin", pa.string())
        size = decided(batch, decisions, "size", pa.int64()).fill_null(1)
        return Outcome(
            reason_where(twin.is_valid(), "near_duplicate"), {"twin": twin, "minhash_cluster_size": size}
        )
