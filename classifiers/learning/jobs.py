"""Train a classifier into a folder, or evaluate one. Neither scores a text that the model learnt from."""

import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from classifiers.classifier import FASTTEXT_FILE, find_classifier
from classifiers.judges import CLASSES, Judge
from classifiers.learning.examples import Examples, text_hashes
from classifiers.learning.fasttext_training import train_fasttext
from classifiers.learning.report import BY_MODEL, ClassifierReport, decide
from classifiers.neural.classifier import checked_weights
from classifiers.neural.files import TransformerFiles
from core import storage
from core.errors import UsageError
from core.models import ModelFile

HELD_OUT = 5  # one text in five
REPORT = "report.json"
TRAINED_ON = ".trained_on.npy"  # in place of the model file's suffix: the hashes of its texts
_EPOCHS_OF_A_TRANSFORMER = 2
_TEXTS_A_STEP = 2000

Progress = Callable[[str], None]


@dataclass(frozen=True)
class Training:
    out: Path
    base: TransformerFiles | None  # None trains fastText
    epochs: int | None
    max_tokens: int
    progress: Progress

    def __post_init__(self) -> None:
        storage.check_no_file_in_the_way(storage.locate(self.out), f"--out {self.out}")
        if self.out.exists() and any(self.out.iterdir()):
            raise UsageError(f"--out: {self.out} is not an empty folder. Name a new one, or delete it.")
        if self.base:
            checked_weights(self.base, "--base")

    def distil(self, teacher: Judge, examples: Examples, texts: list[str]) -> ClassifierReport:
        """The teacher's scores are the targets, so the report gives the agreement with it."""
        examples.texts, examples.targets = texts, _scores(teacher, texts, self.progress).tolist()
        examples.graded = True
        examples.labelled_by[BY_MODEL + teacher.model.name] = len(texts)
        return self.train(examples, trained_on(teacher.model.files[0]))

    def train(self, examples: Examples, inherited: np.ndarray | None = None) -> ClassifierReport:
        """`inherited` are the hashes of texts that reach the model through another."""
        hashes, targets = text_hashes(examples.texts), np.array(examples.targets)
        _check_classes(examples, targets, "the input")
        known = self.learnt_hashes(hashes, inherited)
        is_learnt = np.isin(hashes, known)
        learnt, held_out = np.flatnonzero(is_learnt), np.flatnonzero(~is_learnt).tolist()
        _check_classes(examples, targets[learnt], "the training part")
        _check_classes(examples, targets[held_out], "the held-out fifth")

        labels = CLASSES[examples.task]
        if self.base and examples.graded and examples.task == "quality":
            labels, targets = labels[1:], targets[:, 1:]
        with self.fitted([examples.texts[n] for n in learnt], targets[learnt], labels, known) as folder:
            judge = Judge.find(examples.task, str(folder), True, "--out")
            scores = _scores(judge, [examples.texts[n] for n in held_out], self.progress)
        title = f"{self.base.name}, fine-tuned" if self.base else "fastText"
        report = ClassifierReport.of(title, examples, held_out, scores)
        report.trained_on = len(learnt)
        (self.out / REPORT).write_text(report.model_dump_json(indent=2) + "\n", "utf-8")
        return report

    def learnt_hashes(self, hashes: np.ndarray, inherited: np.ndarray | None = None) -> np.ndarray:
        """All but the held-out fifth, and whatever the base model or a teacher has learnt."""
        of_base = trained_on(self.base.files[0]) if self.base else None
        earlier = [some for some in (inherited, of_base) if some is not None]
        return np.unique(np.concatenate([hashes[hashes % HELD_OUT != 0], *earlier]))

    @contextmanager
    def fitted(
        self, texts: list[str], targets: np.ndarray, labels: Sequence[str], known: np.ndarray
    ) -> Iterator[Path]:
        """A scratch folder with the new model. It moves into `out` once the caller has scored it."""
        self.out.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=self.out) as scratch:
            self.progress(f"Training on {len(texts):,} texts.")
            self._fit(texts, targets, labels, Path(scratch))
            weights = find_classifier("quality", scratch, True, "--out").files[0].path
            np.save(weights.with_suffix(TRAINED_ON), known)
            yield Path(scratch)
            for file in sorted(Path(scratch).iterdir(), key=weights.samefile):  # the weights make it a model
                file.rename(self.out / file.name)

    def _fit(self, texts: list[str], targets: np.ndarray, labels: Sequence[str], folder: Path) -> None:
        if self.base is None:
            train_fasttext(texts, targets, labels, folder / FASTTEXT_FILE, self.epochs)
            return
        from classifiers.neural.fine_tuning import fine_tune

        epochs = self.epochs or _EPOCHS_OF_A_TRANSFORMER
        fine_tune(self.base, texts, targets, labels, folder, epochs, self.max_tokens, self.progress)


def evaluate(judge: Judge, examples: Examples, progress: Progress) -> ClassifierReport:
    rows, known = list(range(len(examples.texts))), trained_on(judge.model.files[0])
    if known is None:
        examples.notes.append("The model has no record of its training texts, so none could be left out.")
    else:
        rows = np.flatnonzero(~np.isin(text_hashes(examples.texts), known)).tolist()
        examples.left_out["trained on"] = len(examples.texts) - len(rows)
        if examples.texts and not rows:
            raise UsageError(f"{judge.model.name} was trained on every one of these texts. Give others.")
    _check_classes(examples, np.array(examples.targets)[rows], "what is left to score")
    scores = _scores(judge, [examples.texts[n] for n in rows], progress)
    return ClassifierReport.of(judge.model.name, examples, rows, scores)


def trained_on(weights: ModelFile) -> np.ndarray | None:
    path = weights.path.with_suffix(TRAINED_ON)
    try:
        return np.load(path) if path.is_file() else None
    except (ValueError, EOFError):
        raise UsageError(f"{path} is cut short or damaged. Copy it again, or delete it.") from None


def _scores(judge: Judge, texts: Sequence[str], progress: Progress) -> np.ndarray:
    parts = [judge.scores([])]
    for start in range(0, len(texts), _TEXTS_A_STEP):
        if judge.model.runs_network:
            progress(f"Scoring: {start:,} of {len(texts):,} texts.")
        parts.append(judge.scores(texts[start : start + _TEXTS_A_STEP]))
    return np.concatenate(parts)


def _check_classes(examples: Examples, targets: np.ndarray, part: str) -> None:
    names = CLASSES[examples.task]
    present = [names[n] for n in np.unique(decide(targets.reshape(-1, len(names))))]
    if len(present) < 2:
        found = f"only one class, {present[0]}, among {len(targets):,} texts" if present else "no text"
        wanted = "good and poor texts" if examples.task == "quality" else f"two of {', '.join(names)}"
        notes = "".join(f" {note}" for note in examples.notes)  # the scale or --limit may be the cause
        raise UsageError(f"{part} has {found}.{notes} Give {wanted}: a few dozen of each at the least.")
