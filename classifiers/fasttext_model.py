"""Check, load and run fastText classifiers."""

import functools
import mmap
import re
import struct
from collections.abc import Sequence
from typing import Any

import numpy as np

from core.errors import UsageError
from core.models import ModelFile

LABEL_PREFIX = "__label__"

_MAGIC, _SUPERVISED = 793712314, 3
_HEADER = struct.Struct("<2i12id3i2q")  # magic and version, training arguments, dictionary sizes
_ENTRY = rb"[^\0]*+\0.{9}"  # a word, its count and its type


class FastTextModel:
    """Safe to pickle: each process loads the file once, on first use."""

    def __init__(self, file: ModelFile) -> None:
        self.file = file
        self.labels = _read_labels(file)

    def probabilities(self, text: str, best: int = -1) -> dict[str, float]:
        """The likeliest labels (all, by default), best first."""
        labels, values = _load(self.file).predict(one_line(text), k=best)
        # fastText adds 1e-5 to each probability.
        return {
            label.removeprefix(LABEL_PREFIX): min(value, 1.0)
            for label, value in zip(labels, values.tolist(), strict=True)
        }


class FastTextClassifier:
    """Reads whole texts, as published thresholds assume."""

    runs_network = False

    def __init__(self, file: ModelFile) -> None:
        self._model = FastTextModel(file)
        self.name, self.files, self.labels = file.name, [file], self._model.labels
        if len(self.labels) < 2:
            raise UsageError(
                f"{file.path} knows fewer than two labels, so every text would score the same. "
                "Train it on examples of each class."
            )

    def scores(self, texts: Sequence[str], line_kinds: Sequence[str]) -> np.ndarray:
        found = map(self._model.probabilities, texts)
        scores = np.array([[row.get(label, 0.0) for label in self.labels] for row in found])
        if len(self.labels) == 2:  # as DCLM does, whose threshold is on 1 - P(cc)
            scores = np.where(scores < scores[:, ::-1], 1 - scores[:, ::-1], scores)
        return scores


def one_line(text: str) -> str:
    """fastText refuses line breaks, stops reading at the word `</s>`, and would learn a page's own label."""
    return text.replace("\n", " ").replace("</s>", " ").replace(LABEL_PREFIX, " ")


@functools.cache
def _load(file: ModelFile) -> Any:
    import fasttext

    return fasttext.load_model(str(file.path))


def _read_labels(file: ModelFile) -> list[str]:
    """Walk the file's layout, since fastText itself loads a cut file wrongly or never returns from it."""
    with file.path.open("rb") as stream:
        if stream.read(4) != struct.pack("<i", _MAGIC):
            raise UsageError(f"{file.path} is not a fastText model. Name a .bin or .ftz file from fastText.")
        with mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ) as data:
            try:
                header = _HEADER.unpack_from(data)
                kind, (words, labels, _, pruned) = header[9], header[-4:]
                start = _skip_entries(data, _HEADER.size, words)
                end = _skip_entries(data, start, labels)
                entries = re.findall(_ENTRY, data[start:end], re.DOTALL)
                inputs = end + 8 * max(pruned, 0)
                outputs = _skip_matrix(data, inputs + 1, quantized=bool(data[inputs]))
                whole = _skip_matrix(data, outputs + 1, bool(data[inputs] and data[outputs])) <= len(data)
            except (struct.error, IndexError, OverflowError):
                whole = False
    if not whole:
        raise UsageError(f"{file.path} is cut short or damaged. Delete it, and copy or download it again.")
    if kind != _SUPERVISED:
        raise UsageError(f"{file.path} holds word vectors. Name a classifier, from `fasttext supervised`.")
    return [entry[:-10].decode(errors="replace").removeprefix(LABEL_PREFIX) for entry in entries]


def _skip_entries(data: mmap.mmap, start: int, count: int) -> int:
    found = re.compile(rb"(?:%s){%d}+" % (_ENTRY, count), re.DOTALL).match(data, start)
    if found is None:
        raise IndexError("the dictionary ends early")
    return found.end()


def _skip_matrix(data: mmap.mmap, start: int, quantized: bool) -> int:
    if not quantized:
        rows, columns = struct.unpack_from("<2q", data, start)
        return start + 16 + 4 * rows * columns
    has_norms, rows, columns, codes = struct.unpack_from("<?2qi", data, start)
    end = start + 21 + codes + 16 + 4 * 256 * columns  # a quantizer is four sizes and 256 centroids
    return end + rows + 16 + 4 * 256 if has_norms else end
