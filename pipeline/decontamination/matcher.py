"""All the runs of words that give a benchmark's items away, and the search for them."""

import functools
import re
import unicodedata
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import permutations

import numpy as np
import pyarrow as pa

from core.errors import UsageError
from core.models import ModelFile
from pipeline.decontamination.items import Item, plain_name, read_items
from pipeline.decontamination.kernels import FILTER_BITS, NGRAM, find_runs, foldings, runs_of
from pipeline.kernels.buffers import string_buffers

MIN_WORDS = 8
MOST_OWNERS = 16  # a run that more items share, such as an instruction, names only the first ones
MOST_SHUFFLED = 5  # choices
START_SHOWN = 80
_TITLE = re.compile(r"^\s*(question|problem|q)\s*[:.]", re.IGNORECASE)
_LABELS = ([""] * 26, list("abcdefghijklmnopqrstuvwxyz"), [str(n) for n in range(1, 27)])


@dataclass(frozen=True)
class Benchmarks:
    """What to look for. It is small, and its files travel with it to other nodes."""

    files: tuple[ModelFile, ...]
    fields: tuple[str, ...] = ()
    min_words: int = MIN_WORDS

    @property
    def matcher(self) -> "Matcher":
        return _matcher(self)


@dataclass(frozen=True)
class Entry:
    """An item, as reports name it."""

    benchmark: str
    number: int  # its place in the file, from 1
    start: str
    checkable: bool

    @property
    def name(self) -> str:
        return f"{self.benchmark}#{self.number}"


@dataclass(frozen=True)
class Matches:
    """Of one text. A run has an entry for each place where it stands."""

    runs: np.ndarray
    first_bytes: np.ndarray
    last_bytes: np.ndarray


class Matcher:
    def __init__(self, benchmarks: Benchmarks) -> None:
        self.entries: list[Entry] = []
        owned, unused = [], set(map(plain_name, benchmarks.fields))
        for file in benchmarks.files:
            items, used = read_items(file, benchmarks.fields)
            unused -= used
            for number, item in enumerate(items, 1):
                owned.append(np.concatenate([_runs(""), *_item_runs(item, benchmarks.min_words)]))
                start = " ".join(" ".join(item.questions)[: 2 * START_SHOWN].split())[:START_SHOWN]
                self.entries.append(Entry(file.name, number, start, len(owned[-1]) > 0))
            if not any(entry.checkable for entry in self.entries[-len(items) :]):
                raise UsageError(
                    f"no item of the benchmark {file.path} has {benchmarks.min_words} words, so none could "
                    "be told from ordinary text. Name other fields, or lower decontaminate.min_words."
                )
        if unused:
            raise UsageError(f"no benchmark has text in the field '{min(unused)}'. Check its spelling.")

        runs, owners = np.concatenate(owned), np.repeat(np.arange(len(owned)), [len(own) for own in owned])
        order = np.lexsort((runs[:, 1], runs[:, 0]))
        runs, self._owners = runs[order], owners[order]
        is_new = np.r_[True, runs[1:, 1] != runs[:-1, 1]]
        self._runs, self._first_owners = runs[is_new], np.r_[np.flatnonzero(is_new), len(runs)]
        buckets = (self._runs[:, 0] >> np.uint64(64 - FILTER_BITS)).astype(np.int64)
        self._firsts = np.r_[0, np.bincount(buckets, minlength=1 << FILTER_BITS).cumsum()].astype(np.int32)

    def hashes(self, runs: np.ndarray) -> np.ndarray:
        """They depend on a run's letters alone, and not on the benchmarks."""
        return self._runs[runs, 1]

    def search(self, texts: pa.StringArray, ignored: np.ndarray | None = None) -> dict[int, Matches]:
        """By row, for the texts that have a match. `ignored` holds hashes."""
        found = find_runs(*string_buffers(texts), *foldings(), self._firsts, self._runs)
        if ignored is not None:
            found = found[~np.isin(self.hashes(found[:, 1]), ignored)]
        groups = np.split(found, np.flatnonzero(np.diff(found[:, 0])) + 1)
        return {int(own[0, 0]): Matches(*own.T[1:]) for own in groups if len(own)}

    def items(self, matches: Matches) -> list[str]:
        """Their names. The one with the most runs in the text is first."""
        counts: Counter[int] = Counter()
        for run in np.unique(matches.runs):
            owners = self._owners[self._first_owners[run] : self._first_owners[run + 1]]
            counts.update(set(owners[:MOST_OWNERS].tolist()))
        return [self.entries[item].name for item in sorted(counts, key=lambda item: (-counts[item], item))]


@functools.lru_cache(maxsize=1)
def _matcher(benchmarks: Benchmarks) -> Matcher:
    return Matcher(benchmarks)


def _runs(text: str, min_words: int = NGRAM, only_first: bool = False) -> np.ndarray:
    """Composed and not: a Korean syllable or an Indian vowel sign may be stored as its parts."""
    forms = dict.fromkeys([text, unicodedata.normalize("NFC", text), unicodedata.normalize("NFD", text)])
    encoded = (np.frombuffer(form.encode(), np.uint8) for form in forms)
    return np.concatenate([runs_of(form, *foldings(), min_words, only_first) for form in encoded])


def _item_runs(item: Item, min_words: int) -> Iterator[np.ndarray]:
    """A short answer or a choice is ordinary text, so neither counts alone."""
    yield from map(_runs, item.answers)
    for question in item.questions:
        for form in dict.fromkeys([question, _TITLE.sub("", question)]):
            yield (own := _runs(form, min_words))
            if not len(own):
                yield from (_runs(text, min_words, True) for text in _with_choices(form, item.choices))


def _with_choices(question: str, choices: Sequence[str]) -> Iterator[str]:
    """As a quiz would show it: the choices in any order, bare, lettered or numbered."""
    for order in permutations(choices) if len(choices) <= MOST_SHUFFLED else [choices]:
        for labels in _LABELS:
            yield " ".join([question, *(" ".join(pair) for pair in zip(labels, order, strict=False))])
