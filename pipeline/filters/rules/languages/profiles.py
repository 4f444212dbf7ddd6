"""Read what the rules know about each script and language."""

import functools
import tomllib
from dataclasses import dataclass

import numpy as np

from core.models import ModelFile
from pipeline.filters.rules.languages.scripts import script_table
from pipeline.filters.rules.languages.stop_words import StopWords
from pipeline.filters.safety.list_files import BUNDLED

PROFILES = BUNDLED / "languages.toml"
ENGLISH_WORD = 4.9  # its mean length in letters


@dataclass(frozen=True)
class Profile:
    """One language in one script."""

    letters: float  # that say as much as one English word
    length: float  # the mean of its own words, in code points
    marks: float  # of punctuation, for each that English would have
    stop_words: StopWords


@dataclass(frozen=True)
class Profiles:
    """Scripts are numbered from 1, in the file's order. 0 is any other script."""

    script_names: list[str]
    script_of: np.ndarray  # by code point
    ends: np.ndarray  # by script and ASCII character: whether it also ends a sentence
    by_language: dict[str, dict[int, Profile]]


@functools.cache
def load_profiles(file: ModelFile) -> Profiles:
    data = tomllib.loads(file.path.read_text(encoding="utf-8"))
    scripts = data["scripts"]
    numbers = {name: number for number, name in enumerate(scripts, 1)}
    ends = np.zeros((len(scripts) + 1, 0x80), bool)
    by_language: dict[str, dict[int, Profile]] = {}
    for name, script in scripts.items():
        ends[numbers[name], list(script.get("ends", "").encode("ascii"))] = True
        languages = data.get(name, {})
        for language, entry in languages.items():
            neighbours = [other for other in languages.values() if language in other.get("taken_for", ())]
            stop_words = [word for each in (entry, *neighbours) for word in each["stop"].split()]
            letters, length = entry.get("letters", ENGLISH_WORD), entry.get("length", ENGLISH_WORD)
            profile = Profile(letters, length, entry.get("marks", 1.0), StopWords.of(stop_words))
            for code in (language, *entry.get("also", ())):
                by_language.setdefault(code, {})[numbers[name]] = profile
    patterns = [script.get("characters", rf"\p{{{name}}}") for name, script in scripts.items()]
    return Profiles(list(scripts), script_table(patterns), ends, by_language)
