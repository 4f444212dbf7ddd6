"""Score prose with a quality classifier, and drop the poorest."""

from typing import Any

import numpy as np
import pyarrow as pa
from pydantic import Field, model_validator

from classifiers.judges import Judge
from classifiers.quality import GOOD
from core.hashing import hash_strings, scramble
from pipeline.filters.classifying import ClassifierSettings, ClassifierStage, nullable
from pipeline.filters.language import ENGLISH, CoveredLanguages
from pipeline.stage import Outcome, Reason

LOW = Reason("low_quality", "scored low by the quality classifier", "quality_score", "<", "min_score")
UNLUCKY = Reason(
    "pareto_draw", "lost the draw that favours high scores", "quality_pareto_limit", "<=", "pareto_alpha"
)
_HIGHEST_ALPHA = 1000.0
_SALT = 200514165  # so that the draw is independent of the mix's, which goes by id too


class QualitySettings(ClassifierSettings):
    languages: CoveredLanguages = Field([ENGLISH], description="The languages that the models cover, or all")
    label: str = Field(
        GOOD, coerce_numbers_to_str=True, description="The label of good text; its probability is the score"
    )
    slow_label: str = Field(
        GOOD, coerce_numbers_to_str=True, description="The label of good text in `slow_model`"
    )
    min_score: float | None = Field(0.3, ge=0, le=1, description="The least score kept; null only scores")
    pareto_alpha: float | None = Field(
        None,
        ge=0,
        le=_HIGHEST_ALPHA,
        description="Keep with the chance (2 - score)^-alpha, in place of the default min_score. GPT-3 has 9",
    )

    @model_validator(mode="before")
    @classmethod
    def _the_draw_replaces_the_default_threshold(cls, values: Any) -> Any:
        if isinstance(values, dict) and values.get("pareto_alpha") is not None:
            return {"min_score": None} | values
        return values


class Quality(ClassifierStage[QualitySettings]):
    name = "quality"
    version = 2
    settings_type = QualitySettings
    reasons: tuple[Reason, ...] = (LOW, UNLUCKY)  # type: ignore[misc]

    def __init__(self, settings: QualitySettings, offline: bool = False) -> None:
        super().__init__(settings, offline)
        fast, slow = Judge.find("quality", settings.model, offline, "quality.model", settings.label), None
        if settings.slow_model:
            slow = Judge.find(
                "quality", settings.slow_model, offline, "quality.slow_model", settings.slow_label
            )
        self.use(fast, slow)
        if settings.pareto_alpha is None:
            self.reasons = (LOW,)

    def apply(self, batch: pa.RecordBatch) -> Outcome:
        rows = zip(self.uncovered(batch), batch["domain"].to_pylist(), strict=True)
        spared = [why or (f"domain:{domain}" if domain in ("code", "math") else None) for why, domain in rows]
        scores, measures, skipped = self.classify(batch, spared)
        measures["quality_score"] = nullable(scores[:, 1])
        if UNLUCKY in self.reasons:
            measures["quality_pareto_limit"] = nullable(pareto_limits(batch["id"], scores[:, 1]))
        return Outcome(self.first_broken(measures), measures, skipped)


def pareto_limits(ids: pa.StringArray, scores: np.ndarray) -> np.ndarray:
    """The alpha from which each document is dropped, which makes the rule a threshold like any other.

    GPT-3 keeps it if a Pareto draw, u^(-1/alpha) - 1, exceeds 1 - score: if alpha < -ln u / ln(2 - score).
    """
    uniform = ((scramble(hash_strings(ids), _SALT) >> np.uint64(12)) + 0.5) / 2**52
    with np.errstate(divide="ignore"):
        limits = -np.log(uniform) / np.log(2 - scores.astype(np.float64))
    return np.minimum(limits, 2 * _HIGHEST_ALPHA).astype(np.float32)
