"""Measure text in other languages in English units, so that one threshold serves every language."""

import functools
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from core.models import ModelFile
from pipeline.filters.rules.languages.profiles import ENGLISH_WORD, PROFILES, Profile, Profiles, load_profiles
from pipeline.filters.rules.languages.scripts import main_scripts, respell, with_full_stops
from pipeline.filters.rules.sparing import RuleSettings, Sparing, ratio
from pipeline.kernels.counts import letter_counts
from pipeline.kernels.text import Spans, Text
from pipeline.kernels.words import split_words
from pipeline.stage import Stage

S = TypeVar("S", bound=RuleSettings)


@dataclass(frozen=True)
class Words:
    """A batch's words, and what each row's would come to in English."""

    spans: Spans
    flags: np.ndarray
    with_marks: np.ndarray  # punctuation included
    per_english_word: np.ndarray  # how many of the row's own words say as much
    missing_spaces: np.ndarray  # between the words of scripts that have none
    # These three hold for the foreign rows only.
    lettered: np.ndarray
    numbers: np.ndarray  # and symbols
    mean_length: np.ndarray


class Fit:
    """A batch's texts, each with its script and its language's profile. English rows are left as they are."""

    def __init__(self, text: Text, sparing: Sparing, profiles: Profiles | None) -> None:
        self._foreign, self._profiles, self._sparing = sparing.foreign, profiles, sparing
        self.text, self._scripts = text, np.zeros(len(sparing.foreign), np.int64)
        if profiles:
            self.text = respell(text, self._foreign)
            self._scripts = main_scripts(text, self._foreign, profiles.script_of)

    @property
    def has_profile(self) -> np.ndarray:
        found = np.zeros(len(self._foreign), bool)
        for _, rows in self._groups:
            found[rows] = True
        return found

    @property
    def unmarked(self) -> np.ndarray:
        """Rows in a script whose sentences end in a space."""
        return self._profiles.ends[self._scripts, ord(" ")] if self._profiles else self._foreign

    def with_full_stops(self) -> Text:
        if not self._profiles:
            return self.text
        tables = self._profiles.script_of, self._profiles.ends
        return with_full_stops(self.text, self._foreign, self._scripts, *tables)

    def words(self) -> Words:
        spans, flags = split_words(self.text, self._foreign)
        own = letter_counts(self.text, spans, flags, self._foreign)
        per_word, usual_length = np.full((2, len(self._foreign)), ENGLISH_WORD)
        usual_marks = np.ones(len(self._foreign))
        for profile, rows in self._groups:
            per_word[rows], usual_length[rows], usual_marks[rows] = (
                profile.letters,
                profile.length,
                profile.marks,
            )
        lettered = own.letters / per_word
        with_marks = np.where(self._foreign, lettered + own.numbers + own.marks / usual_marks, spans.per_row)
        per_english_word = np.where(self._foreign, ratio(own.words, lettered), 1)
        unspaced = own.unspaced_letters / per_word  # taken as words of the usual length
        relative_length = ratio(own.spaced_characters / usual_length + unspaced, own.spaced_words + unspaced)
        mean_length = relative_length * ENGLISH_WORD
        missing_spaces = own.words - own.spaced_words
        return Words(
            spans, flags, with_marks, per_english_word, missing_spaces, lettered, own.numbers, mean_length
        )

    def stop_words(self, words: Words, enough: int) -> np.ndarray:
        counts = np.zeros(len(self._foreign), np.int64)
        for profile, rows in self._groups:
            counts[rows] = profile.stop_words.found_in(self.text, words.spans, rows, enough)
        return counts

    @functools.cached_property
    def _groups(self) -> list[tuple[Profile, np.ndarray]]:
        """Each profile that is needed, with its rows. Romanised Hindi, say, has none."""
        if not self._profiles:
            return []
        languages, known = self._sparing.language.to_pylist(), self._profiles.by_language
        rows: dict[tuple[str, int], list[int]] = {}
        for row in np.flatnonzero(self._foreign).tolist():
            if (script := int(self._scripts[row])) in known.get(languages[row], ()):
                rows.setdefault((languages[row], script), []).append(row)
        return [(known[language][script], np.array(each)) for (language, script), each in rows.items()]


class RuleStage(Stage[S]):
    """A stage of rules that were made for English. With `languages` in `spare`, it fits them to others."""

    def __init__(self, settings: S, offline: bool = False) -> None:
        super().__init__(settings, offline)
        self._file = None
        if "languages" in settings.spare:
            self._file = ModelFile.at(PROFILES, f"bundled:{PROFILES.name}")
            self.files = [self._file]

    def covers(self, language: str) -> bool:
        """Whether every rule fits the language, in the script that is usual for it."""
        return language == "en" or self._file is not None

    def fit(self, text: Text, sparing: Sparing) -> Fit:
        return Fit(text, sparing, load_profiles(self._file) if self._file and sparing.foreign.any() else None)

    def has_profile(self, language: str) -> bool:
        return self._file is not None and language in load_profiles(self._file).by_language

    def marks_sentences(self, language: str) -> bool:
        if not self._file:
            return True
        profiles = load_profiles(self._file)
        return not any(profiles.ends[script, ord(" ")] for script in profiles.by_language.get(language, ()))
