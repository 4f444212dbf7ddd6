"""Read a classifier's labels as a task's classes, and chain a fast classifier to a slow one."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from classifiers.classifier import Classifier, Task, find_classifier
from classifiers.domain import DOMAINS
from classifiers.fasttext_model import LABEL_PREFIX
from classifiers.quality import GOOD, POOR
from core.config import unknown_name
from core.errors import UsageError

CLASSES: dict[Task, tuple[str, ...]] = {"quality": (POOR, GOOD), "domain": DOMAINS}


@dataclass(frozen=True)
class Judge:
    """The first class, poor or general, gets what the others leave."""

    model: Classifier
    others: np.ndarray  # (the model's labels, the other classes): 1 where they are the same

    @classmethod
    def find(cls, task: Task, model: str, offline: bool, setting: str, label: str = GOOD) -> Self:
        """`label` is that of good text. A quality model with one output needs none."""
        found = find_classifier(task, model, offline, setting)
        if task == "domain":
            others = np.array([[own.lower() == name for name in DOMAINS[1:]] for own in found.labels])
            if len(found.labels) < 2 or not others.any():
                raise UsageError(
                    f"{setting}: {found.name} is no domain model: its labels are "
                    f"{', '.join(found.labels[:10])}. It needs math or code, and at least one other."
                )
        else:
            label = label.removeprefix(LABEL_PREFIX)
            others = np.array([[own == label or len(found.labels) == 1] for own in found.labels])
            if not others.any():
                mistake = unknown_name(f"label of {found.name}", label, found.labels)
                key = "--label" if setting.startswith("-") else setting.replace("model", "label")
                raise UsageError(f"{setting}: {mistake} Name the label of good text with {key}.")
        return cls(found, others.astype(np.float64))

    def scores(self, texts: Sequence[str], line_kinds: Sequence[str] | None = None) -> np.ndarray:
        """(texts, classes). A blank text is of the first class, whatever the model would make of it."""
        rows = [n for n, text in enumerate(texts) if text and not text.isspace()]
        others = np.zeros((len(texts), self.others.shape[1]))
        if rows:
            kinds = [line_kinds[n] if line_kinds else "" for n in rows]
            own = self.model.scores([texts[n] for n in rows], kinds)
            others[rows] = np.einsum("tl,lc->tc", own, self.others).clip(0, 1)
        return np.column_stack([(1 - others.sum(axis=1)).clip(0, 1), others]).astype(np.float32)


@dataclass(frozen=True)
class Cascade:
    fast: Judge
    slow: Judge | None
    uncertain: tuple[float, float]  # of the fast model's score: good, or math and code together

    def scores(
        self, texts: Sequence[str], line_kinds: Sequence[str] | None = None
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The final scores (texts, classes), the fast model's score, and which texts the slow one judged."""
        final = self.fast.scores(texts, line_kinds)
        fast = final[:, 1:].sum(axis=1)
        if self.slow is None:
            return final, fast, np.zeros(len(texts), bool)
        sent = (self.uncertain[0] <= fast) & (fast <= self.uncertain[1])
        rows = np.flatnonzero(sent).tolist()
        final[rows] = self.slow.scores([texts[n] for n in rows], line_kinds and [line_kinds[n] for n in rows])
        return final, fast, sent
