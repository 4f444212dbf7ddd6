"""Scripts, stop words and listed phrases."""

import functools
import re
import unicodedata
from collections import Counter
from collections.abc import Callable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pipeline.filters.rules.languages import scripts
from pipeline.filters.rules.languages.stop_words import StopWords
from pipeline.filters.safety.phrases import Phrases
from pipeline.kernel_checks.case import Case, Row
from pipeline.kernel_checks.check import Check, each_row
from pipeline.kernel_checks.plain.counts import latin_length
from pipeline.kernel_checks.reading import WORD, has, rows_of, spans_of
from pipeline.kernel_checks.uncompiled import uncompiled
from pipeline.kernels.unicode import MARK, UNSPACED

_SCRIPTS = {
    "a-z": "",
    "α-ω": ";",
    "\u0900-\u097f": "|Il",
    "\u0e00-\u0e7f": " ",
    "\u4e00-\u9fff": "",
}  # and ends
_SCRIPT_PARTS = [
    *"aαकाก中 \n;|Il7.।”፡…—་།၊\u200c",
    "α" * 19,
    "α" * 20 + ";",
    "क" * 19 + "|",
    "क" * 20 + "I",
    "ก" * 44,
]
_STOP_WORDS = (("a",), ("the", "-ing", "-g", "é", "ing"), ("的", "的确", "-a", "ที่"), ())
_PHRASES = (("a",), ("a b", "A  b a", "b+", "$", "é"), ("中", "中ก", "a中", "😀", "it’s", "Σς", "1 +"), ())


@functools.cache
def _script_tables() -> tuple[np.ndarray, np.ndarray]:
    ends = [[chr(point) in marks for point in range(0x80)] for marks in ("", *_SCRIPTS.values())]
    return scripts.script_table(list(_SCRIPTS)), np.array(ends)


def _main_script(row: Row) -> int:
    said: Counter[int] = Counter()
    for letter, count in Counter(filter(str.isalpha, row.text if row.chosen else "")).items():
        script = next((n for n, span in enumerate(_SCRIPTS, 1) if span[0] <= letter <= span[-1]), 0)
        said[script] += count * latin_length(letter)
    return max(range(len(_SCRIPTS) + 1), key=said.__getitem__)


def _respell(row: Row) -> str:
    text = re.sub("(?<=፡)፡", "।", re.sub(r"([…—])\1", r"\1 ", row.text))
    spellings = {ord(each): plain for plain, characters in scripts._STANDS_FOR.items() for each in characters}
    return text.translate(spellings) if row.chosen else row.text


def _with_full_stops(version: Callable, case: Case) -> list[str]:
    main = np.array(list(map(_main_script, case.rows)), np.int64)
    return rows_of(version(case.points, case.chosen, main, *_script_tables()))


def _both_forms(entries: tuple[str, ...]) -> list[str]:
    return sorted({unicodedata.normalize(form, entry) for entry in entries for form in ("NFC", "NFD")})


def _stop_words(case: Case, entries: tuple[str, ...], enough: int) -> np.ndarray:
    return StopWords.of(entries).found_in(case.points, spans_of(case), np.flatnonzero(case.chosen), enough)


def _plain_stop_words(case: Case, entries: tuple[str, ...], enough: int) -> list[int]:
    def matches(entry: str, word: re.Match[str]) -> bool:
        if entry[0] == "-":
            return word[0][1:].endswith(entry[1:])
        return word.string.startswith(entry, word.start()) if has(entry[0], UNSPACED) else word[0] == entry

    def count(text: str) -> int:
        unseen = _both_forms(entries)
        for word in WORD.finditer(text):  # a word counts once, however many entries it fits
            if fitting := [entry for entry in unseen if matches(entry, word)]:
                unseen.remove(fitting[0])
        return min(len(_both_forms(entries)) - len(unseen), enough)

    return [count(row.text) for row in case.rows if row.chosen]


def _folded(text: str) -> str:
    lowered = pc.utf8_lower(pa.scalar(text)).as_py()  # Python's makes two characters of İ
    return re.sub(r"\s+", " ", lowered.replace("’", "'").replace("ς", "σ"))


def _shape(character: str) -> str:
    if has(character, UNSPACED):
        return "H" if character >= "\u3000" else "T"  # as Han, or as Thai
    return "a" if character.isalpha() or character.isdecimal() else "m" if has(character, MARK) else " "


def _count_phrases(row: Row, entries: tuple[str, ...]) -> tuple[int, float]:
    text, forms = _folded(row.text), [_folded(form).strip() for form in _both_forms(entries)]
    shapes = "".join(map(_shape, text))
    words = list(re.finditer("a[am]*", shapes))
    inside = {at for word in words for at in range(word.start() + 1, word.end())}
    matches = at = 0
    while at < len(text):
        sizes = [
            len(form) for form in forms if text.startswith(form, at) and not inside & {at, at + len(form)}
        ]
        matches, at = matches + bool(sizes), at + max(sizes, default=1)
    return matches, len(words) + shapes.count("H") / 2 + shapes.count("T") / 4


CHECKS = [
    Check(
        "rules.main_scripts",
        lambda case: scripts.main_scripts(case.points, case.chosen, _script_tables()[0]),
        each_row(_main_script),
        _SCRIPT_PARTS,
    ),
    Check(
        "rules.respell",
        lambda case: rows_of(scripts.respell(case.points, case.chosen)),
        each_row(_respell),
        _SCRIPT_PARTS,
    ),
    Check(
        "rules.with_full_stops",
        lambda case: _with_full_stops(scripts.with_full_stops, case),
        lambda case: _with_full_stops(uncompiled(scripts.with_full_stops), case),
        _SCRIPT_PARTS,
    ),
    Check(
        "rules.stop_words",
        _stop_words,
        _plain_stop_words,
        [*"a é的确.", " the ", " The ", "ing ", " a ", "ที่"],
        {"entries": _STOP_WORDS, "enough": (9, 2, 1)},
    ),
    Check(
        "dirty_words.phrases",
        lambda case, entries: list(zip(*Phrases(entries).count(case.texts), strict=True)),
        each_row(_count_phrases),
        [*"aAbéÉ1 \n+$中ก😀Σς", "e\u0301", "a b", " a ", "It's", "it’s"],
        {"entries": _PHRASES},
    ),
]
