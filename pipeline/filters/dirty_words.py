"""Drop documents that are dense in the words and phrases listed for their language."""

import functools
import re
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import Field

from classifiers.language_codes import standard_code
from core.config import Settings, user_path
from core.errors import UsageError
from core.models import ModelFile
from pipeline.filters.safety.list_files import BUNDLED, list_file, words_in
from pipeline.filters.safety.phrases import Phrases
from pipeline.stage import Outcome, Reason, Stage

ANY_LANGUAGE = "*"
_LIST_NAME = re.compile(r"([a-z]{2,3})(?:[-_][a-z0-9-]+)?(?:\.txt)?", re.IGNORECASE)


class DirtyWordsSettings(Settings):
    lists: str = Field(
        "bundled",
        min_length=1,
        description="A folder of `<language>.txt` files, or one file for every language, or `bundled`",
    )
    max_density: float | None = Field(0.02, ge=0, le=1, description="The most matches for each word of text")
    min_count: int = Field(4, ge=1, description="A text with fewer matches stays, however short it is")


class DirtyWords(Stage[DirtyWordsSettings]):
    name = "dirty_words"
    version = 2
    settings_type = DirtyWordsSettings
    reasons = (
        Reason("too_many_dirty_words", "dense in listed words", "dirty_words_density", ">", "max_density"),
    )

    def __init__(self, settings: DirtyWordsSettings, offline: bool = False) -> None:
        super().__init__(settings, offline)
        self._lists: dict[str, tuple[ModelFile, ...]] = {}
        for language, path in _list_paths(settings.lists):
            file = list_file(path, "dirty_words.lists")
            self._lists[language] = (*self._lists.get(language, ()), file)
            self.files.append(file)
            words_in(path)  # a fault anywhere in the file shows now

    def covers(self, language: str) -> bool:
        return language in self._lists or ANY_LANGUAGE in self._lists

    def apply(self, batch: pa.RecordBatch) -> Outcome:
        languages = batch["language"].fill_null("en")
        counts, words = np.zeros(len(batch), np.int32), np.zeros(len(batch))
        uncovered = np.ones(len(batch), bool)
        for language in languages.unique().to_pylist():
            if files := self._lists.get(language) or self._lists.get(ANY_LANGUAGE):
                chosen = pc.equal(languages, language)
                rows = chosen.to_numpy(zero_copy_only=False)
                counts[rows], words[rows] = _phrases(files).count(batch["text"].filter(chosen))
                uncovered[rows] = False

        # Zero below `min_count`, so that the ledger's density against the threshold always tells the fate.
        density = np.where(counts < self.settings.min_count, 0, counts / np.maximum(words, 1))
        measures = {
            "dirty_words_count": pa.array(counts, mask=uncovered),
            "dirty_words_density": pa.array(density, mask=uncovered),
        }
        skipped = pc.if_else(uncovered, pc.binary_join_element_wise("language", languages, ":"), None)
        return Outcome(self.first_broken(measures), measures, skipped)


def _list_paths(setting: str) -> list[tuple[str, Path]]:
    place = BUNDLED / "dirty_words" if setting == "bundled" else user_path(setting)
    if not place.is_dir():
        return [(ANY_LANGUAGE, place)]
    found = []
    for path in sorted(place.iterdir()):
        if path.is_file() and (named := _LIST_NAME.fullmatch(path.name)):
            code = named[1].lower()
            found.append((standard_code(code) or code, path))
        elif path.suffix.lower() == ".txt" and not path.name.upper().startswith(("README", "LICEN", ".")):
            raise UsageError(
                f"dirty_words.lists: {path} is not named by a language code. Name it like en.txt."
            )
    if not found:
        raise UsageError(f"dirty_words.lists: {place} holds no list. Name each by its language, like en.txt.")
    return found


@functools.lru_cache(maxsize=256)
def _phrases(files: tuple[ModelFile, ...]) -> Phrases:
    return Phrases(word for file in files for word in words_in(file.path))
