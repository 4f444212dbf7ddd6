"""Drop documents that say what an earlier one says, by their embeddings (SemDeDup, arXiv 2303.09540)."""

from collections.abc import Iterator

import pyarrow as pa
import pyarrow.compute as pc
from pydantic import Field

from classifiers.neural.embedding import Embedder
from core.config import Settings
from core.hashing import hash_strings
from pipeline.dedup.corpus_stage import CorpusStage, decided
from pipeline.dedup.neighbours import KEYS, hyperplane_keys, nearest_earlier
from pipeline.filters.language import ENGLISH, CoveredLanguages
from pipeline.stage import Outcome, too_high
from pipeline.tasks.sql import database


class SemanticDedupSettings(Settings):
    model: str = Field(
        "sentence-transformers/all-MiniLM-L6-v2", description="a sentence encoder's hub id or folder"
    )
    languages: CoveredLanguages = Field([ENGLISH], description="the languages that the model covers, or all")
    max_similarity: float | None = Field(
        0.95, ge=0, le=1, description="highest cosine with an earlier document; null only measures it"
    )


class SemanticDedup(CorpusStage[SemanticDedupSettings]):
    name = "semantic_dedup"
    settings_type = SemanticDedupSettings
    reasons = (too_high(name, "semantic_duplicate", "says much the same as another document", "similarity"),)
    runs_network = True

    def __init__(self, settings: SemanticDedupSettings, offline: bool = False) -> None:
        super().__init__(settings, offline)
        self._embedder = Embedder.find(settings.model, offline, f"{self.name}.model")
        self.files = list(self._embedder.model.files)

    def covers(self, language: str) -> bool:
        return self.settings.languages == "all" or language.lower() in self.settings.languages

    def _why_skipped(self, batch: pa.RecordBatch) -> pa.StringArray:
        """Texts that a model cannot read all look alike to it."""
        rows = zip(batch["language"].to_pylist(), batch["text"].to_pylist(), strict=True)
        languages = (language or _guess_language(text) for language, text in rows)
        return pa.array([None if self.covers(own) else f"language:{own}" for own in languages], pa.string())

    def keys(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        batch = batch.filter(self._why_skipped(batch).is_null())
        if not len(batch):
            return pa.RecordBatch.from_pylist([], KEYS)
        vectors = self._embedder.embed(batch["text"].to_pylist())
        # Languages are kept apart, since a translation is not a duplicate.
        salts = hash_strings(batch["language"].fill_null(ENGLISH))
        return hyperplane_keys(vectors, salts, batch["doc"].to_numpy())

    def decide(self, keys: pa.RecordBatchReader) -> Iterator[pa.RecordBatch]:
        with database() as sql:
            sql.register("keys", keys)
            yield from nearest_earlier(sql.sql("FROM keys ORDER BY key, rank, doc").to_arrow_reader(1 << 14))

    def apply_decisions(self, batch: pa.RecordBatch, decisions: pa.Table | None) -> Outcome:
        if decisions is not None:  # of a document's several, `decided` takes the first
            decisions = decisions.sort_by([("similarity", "descending"), ("twin", "ascending")])
        measures = {"semantic_dedup_similarity": decided(batch, decisions, "similarity", pa.float32())}
        reasons = self.first_broken(measures)
        twins = pc.if_else(reasons.is_valid(), decided(batch, decisions, "twin", pa.string()), None)
        return Outcome(reasons, measures | {"twin": twins}, self._why_skipped(batch))


def _guess_language(text: str) -> str:
    """For a recipe that identifies none. Other scripts than Latin take two bytes a letter, or more."""
    return ENGLISH if len(text.encode()) <= 1.25 * len(text) else "unknown"
