"""How well scores agree with labels: overall, by class and among texts of like length."""

from collections.abc import Sequence
from typing import Any, Literal, Self

import numpy as np
from pydantic import BaseModel

from classifiers.classifier import Task
from classifiers.judges import CLASSES
from classifiers.learning.examples import Examples
from core.markdown import TextTable, counted, markdown_table

BAND_STARTS = (0, 500, 1000, 2000, 4000, 8000)  # characters
BY_MODEL = "model:"  # how `labelled_by` starts for a model's labels


def auc(is_positive: np.ndarray, scores: np.ndarray) -> float | None:
    """The chance that a positive outscores a negative, a tie counting half. None without both."""
    return auc_within(is_positive, scores, np.zeros(len(scores)))


def auc_within(is_positive: np.ndarray, scores: np.ndarray, groups: np.ndarray) -> float | None:
    """The same, over only the pairs that are of one group."""
    wins = pairs = 0.0
    for group in np.unique(groups):
        positives = scores[(groups == group) & is_positive]
        negatives = np.sort(scores[(groups == group) & ~is_positive])
        wins += sum(np.searchsorted(negatives, positives, side).sum() for side in ("left", "right")) / 2
        pairs += len(positives) * len(negatives)
    return wins / pairs if pairs else None


def length_bands(lengths: np.ndarray) -> np.ndarray:
    return np.searchsorted(BAND_STARTS, lengths, "right") - 1


def decide(scores: np.ndarray) -> np.ndarray:
    """Class numbers: the first class, unless the others together reach a half."""
    return np.where(scores[:, 1:].sum(axis=1) >= 0.5, 1 + scores[:, 1:].argmax(axis=1), 0)


class Slice(BaseModel):
    """Each AUC is of one class against the rest."""

    characters: str
    texts: int
    accuracy: float
    auc: dict[str, float | None]


class ReportHead(BaseModel):
    """What every classifier's report says of its texts."""

    format_version: Literal[1] = 1
    task: str
    model: str
    trained_on: int | None = None  # texts; None where a model is only evaluated
    model_labelled: bool
    labelled_by: dict[str, int]
    left_out: dict[str, int]
    notes: list[str]
    classes: dict[str, int]  # of the texts scored, as is all below

    @staticmethod
    def about(examples: Examples) -> dict[str, Any]:
        return {
            "model_labelled": any(by.lower().startswith(BY_MODEL) for by in examples.labelled_by),
            "labelled_by": examples.labelled_by,
            "left_out": +examples.left_out,
            "notes": examples.notes,
        }


class ClassifierReport(ReportHead):
    task: Task
    overall: Slice
    by_length: list[Slice]
    auc_within_bands: dict[str, float | None]
    auc_of_length_alone: dict[str, float | None]

    @classmethod
    def of(cls, model: str, examples: Examples, rows: Sequence[int], scores: np.ndarray) -> Self:
        """`scores` is (rows, classes)."""
        names = CLASSES[examples.task]
        truth = decide(np.array([examples.targets[n] for n in rows]))
        lengths = np.array([len(examples.texts[n]) for n in rows])
        bands, others = length_bands(lengths), list(enumerate(names))[1:]

        def part(title: str, chosen: np.ndarray) -> Slice:
            return Slice(
                characters=title,
                texts=chosen.sum(),
                accuracy=np.mean(decide(scores[chosen]) == truth[chosen]),
                auc={name: auc(truth[chosen] == n, scores[chosen, n]) for n, name in others},
            )

        return cls(
            task=examples.task,
            model=model,
            **cls.about(examples),
            classes={name: np.sum(truth == n) for n, name in enumerate(names)},
            overall=part("any", bands >= 0),
            by_length=[part(_band_title(band), bands == band) for band in np.unique(bands)],
            auc_within_bands={name: auc_within(truth == n, scores[:, n], bands) for n, name in others},
            auc_of_length_alone={name: auc(truth == n, lengths) for n, name in others},
        )

    def to_text(self) -> str:
        scored = f"{self.overall.texts:,} texts ({counted(self.classes)})"
        if self.trained_on is None:
            lines = [f"{self.model}, scored on {scored}."]
        else:
            lines = [f"{self.model}, trained on {self.trained_on:,} texts. Held out and scored: {scored}."]
        lines.append(f"Labelled by: {counted(dict(list(self.labelled_by.items())[:10]))}.")
        if self.model_labelled:
            lines.append("The texts are model-labelled, so the figures measure agreement with a model.")
        if self.left_out:
            lines.append(f"Rows left out: {counted(self.left_out)}.")
        rows = [
            [part.characters, f"{part.texts:,}", f"{part.accuracy:.3f}", *_figures(part.auc)]
            for part in (self.overall, *self.by_length)
        ]
        rows.append(["within bands", "", "", *_figures(self.auc_within_bands)])
        rows.append(["length alone", "", "", *_figures(self.auc_of_length_alone)])
        header = ["Characters", "Texts", "Accuracy", *(f"AUC, {name}" for name in self.overall.auc)]
        return "\n".join([*lines, *self.notes, "", markdown_table(TextTable(header, rows, range(1, 9)))])


def _band_title(band: int) -> str:
    start, end = BAND_STARTS[band], BAND_STARTS[band + 1 : band + 2]
    return f"{start:,} to {end[0] - 1:,}" if end else f"{start:,} or more"


def _figures(aucs: dict[str, float | None]) -> list[str]:
    return ["-" if value is None else f"{value:.3f}" for value in aucs.values()]
