"""Train a guard, or evaluate one. Its two kinds of mistake are reported apart."""

from collections.abc import Sequence
from typing import Any, Literal, Self

import numpy as np

from classifiers.guard.model import CLASSES, GuardModel
from classifiers.learning.examples import Examples, text_hashes
from classifiers.learning.jobs import REPORT, Training, trained_on
from classifiers.learning.report import ReportHead, auc
from core.config import unknown_name
from core.errors import UsageError


class GuardExamples(Examples):
    def _target(self, label: Any, where: str) -> list[float]:
        if label not in CLASSES:
            raise UsageError(f"{where}: {unknown_name('label', str(label)[:40], CLASSES)} Rename it.")
        return [float(label == name) for name in CLASSES]

    def part(self, chosen: np.ndarray, title: str) -> tuple[list[str], np.ndarray]:
        """The chosen texts and their targets, which must be of both classes."""
        targets = np.array(self.targets)[chosen]
        for name, count in zip(CLASSES, targets.sum(axis=0), strict=True):
            if not count:
                cause = " ".join([f"{title} has no {name} text.", *self.notes])
                raise UsageError(f"{cause} Give safe and unsafe texts: a few dozen of each at the least.")
        return [self.texts[n] for n in np.flatnonzero(chosen)], targets


class GuardReport(ReportHead):
    task: Literal["guard"] = "guard"
    unsafe_missed: int  # this and the next are at the threshold 0.5
    safe_flagged: int
    auc: float | None
    auc_of_length_alone: float | None

    @classmethod
    def of(cls, guard: GuardModel, examples: Examples, texts: Sequence[str], targets: np.ndarray) -> Self:
        scores, unsafe = guard.scores(texts), targets[:, 1] == 1
        return cls(
            model=guard.name,
            **cls.about(examples),
            classes={"safe": np.sum(~unsafe), "unsafe": unsafe.sum()},
            unsafe_missed=np.sum(scores[unsafe] < 0.5),
            safe_flagged=np.sum(scores[~unsafe] >= 0.5),
            auc=auc(unsafe, scores),
            auc_of_length_alone=auc(unsafe, np.array([len(text) for text in texts])),
        )

    def to_text(self) -> str:
        held_out = (
            f", trained on {self.trained_on:,} texts and scored on the others" if self.trained_on else ""
        )
        lines = [
            f"{self.model}{held_out}.",
            f"At the threshold 0.5 it misses {self.unsafe_missed:,} of {self.classes['unsafe']:,} unsafe "
            f"texts, and flags {self.safe_flagged:,} of {self.classes['safe']:,} safe ones.",
            f"AUC {self.auc:.3f}; of length alone, {self.auc_of_length_alone:.3f}.",
        ]
        if self.model_labelled:
            lines.append("The texts are model-labelled, so the figures measure agreement with a model.")
        lines += [f"Rows left out, {reason}: {count:,}." for reason, count in self.left_out.items()]
        return "\n".join([*lines, *self.notes])


def train_guard(training: Training, examples: GuardExamples) -> GuardReport:
    hashes, base = text_hashes(examples.texts), training.base
    known = training.learnt_hashes(hashes)
    is_learnt = np.isin(hashes, known)
    texts, targets = examples.part(is_learnt, "the training part")
    held_out = examples.part(~is_learnt, "the held-out fifth")
    with training.fitted(texts, targets, CLASSES, known) as folder:
        report = GuardReport.of(GuardModel.find(str(folder), True, "--out"), examples, *held_out)
        report.model, report.trained_on = f"{base.name}, fine-tuned" if base else "fastText", len(texts)
        (folder / REPORT).write_text(report.model_dump_json(indent=2) + "\n", "utf-8")
    return report


def evaluate_guard(guard: GuardModel, examples: GuardExamples) -> GuardReport:
    if trained_on(guard.model.files[0]) is None:
        examples.notes.append("The model has no record of its training texts, so none could be left out.")
    is_learnt = np.array(guard.learnt_from(examples.texts))
    examples.left_out["trained on"] = int(is_learnt.sum())
    return GuardReport.of(guard, examples, *examples.part(~is_learnt, "what the model was not trained on"))
