"""Sort documents into general, math and code, for the mix and so that rules for prose can spare the rest."""

import numpy as np
import pyarrow as pa
from pydantic import Field

from classifiers.domain import DOMAINS
from classifiers.judges import Judge
from pipeline.filters.classifying import ClassifierSettings, ClassifierStage, nullable
from pipeline.stage import Outcome


class DomainSettings(ClassifierSettings):
    min_score: float = Field(
        0.5, gt=0, le=1, description="A document is general unless math and code together are this probable"
    )


class Domain(ClassifierStage[DomainSettings]):
    name = "domain"
    version = 2
    settings_type = DomainSettings

    def __init__(self, settings: DomainSettings, offline: bool = False) -> None:
        super().__init__(settings, offline)
        fast, slow = Judge.find("domain", settings.model, offline, "domain.model"), None
        if settings.slow_model:
            slow = Judge.find("domain", settings.slow_model, offline, "domain.slow_model")
        self.use(fast, slow)

    def apply(self, batch: pa.RecordBatch) -> Outcome:
        scores, columns, skipped = self.classify(batch, self.uncovered(batch))
        _, math, code = scores.T
        domains = np.where(math + code >= self.settings.min_score, np.where(math > code, 1, 2), 0)
        columns |= {
            "domain": pa.array(DOMAINS, pa.string()).take(domains),
            "domain_math_score": nullable(math),
            "domain_code_score": nullable(code),
        }
        return Outcome(pa.nulls(batch.num_rows, pa.string()), columns, skipped)
