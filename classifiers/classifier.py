"""Find a quality or domain classifier by its name, whatever its kind."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Literal, Protocol

import numpy as np

from classifiers.domain import DomainModel
from classifiers.fasttext_model import FastTextClassifier
from classifiers.neural.classifier import TransformerClassifier
from classifiers.neural.files import BESIDE, WEIGHTS, TransformerFiles
from classifiers.quality import QualityModel
from core.config import user_path
from core.errors import UsageError
from core.models import ModelFile, fetch_from_hub, fetch_only_file_from_hub, is_hub_id

Task = Literal["quality", "domain"]
BUNDLED = "bundled"
FASTTEXT_FILE = "model.bin"  # in a folder from `crawlmill classifier train`
_SUFFIXES = (".bin", ".ftz")


class Classifier(Protocol):
    """Safe to pickle: each process loads the model once, on first use."""

    name: str
    files: list[ModelFile]
    labels: list[str]
    runs_network: bool

    def scores(self, texts: Sequence[str], line_kinds: Sequence[str]) -> np.ndarray:
        """(texts, labels), from 0 to 1. A text's line kinds may be empty."""


def find_classifier(task: Task, model: str, offline: bool, setting: str) -> Classifier:
    """`model` is "bundled", a file, a folder or a hub id, and `setting` the key or flag that gave it."""
    if model.lower() == BUNDLED:
        return QualityModel() if task == "quality" else DomainModel()
    path = user_path(model)
    if path.is_file():
        return FastTextClassifier(ModelFile.at(path))
    if (path / FASTTEXT_FILE).is_file():
        name = f"{path.resolve().name}/{FASTTEXT_FILE}"
        return FastTextClassifier(ModelFile.at(path / FASTTEXT_FILE, name))
    if not path.is_dir() and (fetched := _fasttext_from_hub(model, offline, setting)):
        return FastTextClassifier(ModelFile.at(fetched, model))
    return TransformerClassifier(TransformerFiles.find(model, offline, setting), setting)


def _fasttext_from_hub(model: str, offline: bool, setting: str) -> Path | None:
    """None if the repository holds a transformer."""
    repo, name = "/".join(model.split("/")[:2]), "/".join(model.split("/")[2:])
    # A mistyped path must not turn into a request.
    if not is_hub_id(model) or "/" not in repo or repo.endswith(_SUFFIXES) or Path(repo).parent.exists():
        raise UsageError(
            f"{setting}: there is no file at '{model}'. Give a fastText model's path, a transformers "
            "model's folder, a Hugging Face id (owner/repo or owner/repo/file), or bundled."
        )
    if name:
        return fetch_from_hub(repo, name, offline)
    with suppress(UsageError):  # a copy from an earlier run needs no request
        return fetch_only_file_from_hub(repo, _SUFFIXES, offline=True)
    with suppress(UsageError):
        fetch_from_hub(repo, WEIGHTS, offline, BESIDE)
        return None
    return fetch_only_file_from_hub(repo, _SUFFIXES, offline)
