"""What the quality and domain stages share: the choice of models, the cascade and the languages covered."""

from collections.abc import Sequence
from typing import TypeVar

import numpy as np
import pyarrow as pa
from pydantic import Field, field_validator

from classifiers.classifier import BUNDLED
from classifiers.judges import Cascade, Judge
from core.config import Settings
from pipeline.filters.language import ENGLISH, CoveredLanguages
from pipeline.stage import Stage

NOT_SENT = "cascade:fast_model_only"


class ClassifierSettings(Settings):
    model: str = Field(
        BUNDLED, description="`bundled`, a fastText or transformers model's path, or a Hugging Face id"
    )
    slow_model: str | None = Field(
        None, description="A second model, for the documents that `model` is unsure of"
    )
    uncertain: tuple[float, float] = Field(
        (0.2, 0.6), description="The lowest and highest score of `model` that go to `slow_model`"
    )
    languages: CoveredLanguages = Field("all", description="The languages that the models cover, or all")

    @field_validator("uncertain")
    @classmethod
    def _is_a_range(cls, ends: tuple[float, float]) -> tuple[float, float]:
        if not 0 <= ends[0] < ends[1] <= 1:
            raise ValueError("must be a lower and a higher score from 0 to 1, such as [0.2,0.6]")
        return ends


S = TypeVar("S", bound=ClassifierSettings)


class ClassifierStage(Stage[S]):
    def use(self, fast: Judge, slow: Judge | None) -> None:
        self._cascade = Cascade(fast, slow, self.settings.uncertain)
        models = [judge.model for judge in (fast, slow) if judge]
        self.files = [file for model in models for file in model.files]
        self.runs_network = any(model.runs_network for model in models)

    def covers(self, language: str) -> bool:
        return self.settings.languages == "all" or language.lower() in self.settings.languages

    def uncovered(self, batch: pa.RecordBatch) -> list[str | None]:
        languages = [language or ENGLISH for language in batch["language"].to_pylist()]
        return [None if self.covers(language) else f"language:{language}" for language in languages]

    def classify(
        self, batch: pa.RecordBatch, skipped: Sequence[str | None]
    ) -> tuple[np.ndarray, dict[str, pa.Array], pa.StringArray]:
        """Scores (rows, classes), NaN if skipped; the cascade's column; why rows were not fully judged."""
        judged = np.array([why is None for why in skipped], bool)
        texts, kinds = (
            batch[name].filter(judged).fill_null("").to_pylist() for name in ("text", "line_kinds")
        )
        final, fast, sent = self._cascade.scores(texts, kinds)
        scores = np.full((len(batch), final.shape[1]), np.nan, np.float32)
        scores[judged] = final
        if self._cascade.slow is None:
            return scores, {}, pa.array(skipped, pa.string())
        first, why = np.full(len(batch), np.nan, np.float32), np.array(skipped, object)
        first[judged], why[np.flatnonzero(judged)[~sent]] = fast, NOT_SENT
        return scores, {f"{self.name}_fast_score": nullable(first)}, pa.array(why, pa.string())


def nullable(scores: np.ndarray) -> pa.FloatArray:
    return pa.array(scores, pa.float32(), mask=np.isnan(scores))
