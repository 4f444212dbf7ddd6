"""What the rules count in a text's words."""

import string
from collections import Counter

import numpy as np

from pipeline.kernel_checks.case import Case, Row
from pipeline.kernel_checks.check import Check, each_row
from pipeline.kernel_checks.reading import WORD, flagged_words, has, spans_of
from pipeline.kernels import counts
from pipeline.kernels.repeats import word_repeats
from pipeline.kernels.unicode import CONTROL, PUNCTUATION, TERMINAL, UNSPACED
from pipeline.kernels.words import _GOPHER_PUNCTUATION

_PARTS = [*"a7中한ሀก😀 \n.!#…»$\x01।", " the ", " The ", " to ", " too ", "...", ". ", string.ascii_lowercase]
_LATIN_LENGTHS = {(0x1200, 0x1380): 2, (0x3400, 0xA000): 3, (0xAC00, 0xD7A4): 2, (0x20000, 0x34000): 3}
_RANGE_ENDS = [chr(end - step) for ends in _LATIN_LENGTHS for end in ends for step in (0, 1)]


def latin_length(text: str) -> int:
    extra = (size - 1 for c in text for (first, end), size in _LATIN_LENGTHS.items() if first <= ord(c) < end)
    return len(text) + sum(extra)


def _has_letter(word: str) -> bool:
    return any(map(str.isalpha, word))


def _has_substance(word: str) -> bool:
    return any(c not in _GOPHER_PUNCTUATION and not has(c, TERMINAL | CONTROL) for c in word)


def _is_punctuation(word: str) -> bool:
    return all(has(character, PUNCTUATION) for character in word)


def _word_counts(row: Row) -> list[int]:
    words = WORD.findall(row.text)
    real = list(filter(_has_substance, words))
    return [len(real), len("".join(real)), sum(map(_has_letter, words))]


def _mark_counts(row: Row) -> list[int]:
    return [row.text.count("\n"), row.text.count("#"), row.text.count("...") + row.text.count("…")]


def _sentences(line: str) -> int:
    count, ended = 0, True
    for word in WORD.findall(line):
        if ended and not (count and _is_punctuation(word)):
            count, ended = count + 1, False
        ended |= len(word) == 1 and has(word, TERMINAL)
    return count


def _letter_counts(row: Row) -> list[int]:
    words = WORD.findall(row.text) if row.chosen else []
    lettered = list(filter(_has_letter, words))
    spaced = [word for word in lettered if not any(has(character, UNSPACED) for character in word)]
    letters, in_spaced = (sum(min(latin_length(word), 20) for word in some) for some in (lettered, spaced))
    numbers = sum(
        not _has_letter(word) and _has_substance(word) and not _is_punctuation(word) for word in words
    )
    marks = len(words) - len(lettered) - numbers
    return [len(lettered), letters, letters - in_spaced, len(spaced), len("".join(spaced)), numbers, marks]


def _word_repeats(case: Case, longest: int) -> list[tuple]:
    sizes = np.array([longest + row.mode for row in case.rows], np.int64)
    found = word_repeats(case.points, spans_of(case), sizes)
    return [
        (commonest[1 : size + 1], repeated[1 : size + 1], covered)
        for size, commonest, repeated, covered in zip(sizes, *found, strict=True)
    ]


def _plain_word_repeats(row: Row, longest: int) -> tuple[list[int], list[int], int]:
    words, longest = WORD.findall(row.text), longest + row.mode
    by_size = [[tuple(words[i : i + n]) for i in range(len(words) - n + 1)] for n in range(1, longest + 1)]
    commonest = [
        sum(count * len(" ".join(gram)) for gram, count in Counter(grams).most_common(1)) for grams in by_size
    ]
    first = {gram: i for i, gram in reversed(list(enumerate(by_size[-1])))}
    covered = {i + step for i, gram in enumerate(by_size[-1]) if first[gram] < i for step in range(longest)}
    return commonest, list(map(_repeated, by_size)), sum(len(words[i]) for i in covered)


def _repeated(grams: list[tuple[str, ...]]) -> int:
    seen, characters, i = set(), 0, 0
    while i < len(grams):
        gram = grams[i]
        characters += len("".join(gram)) if gram in seen else 0
        i += len(gram) if gram in seen else 1
        seen.add(gram)
    return characters


CHECKS = [
    Check(
        "rules.word_counts",
        lambda case: counts.word_counts(*flagged_words(case)).T,
        each_row(_word_counts),
        _PARTS,
    ),
    Check(
        "rules.mark_counts",
        lambda case: counts.mark_counts(case.points).T,
        each_row(_mark_counts),
        [*"a\n#….", "..", "..."],
    ),
    Check(
        "rules.distinct_listed",
        lambda case, listed: counts.distinct_listed(case.points, spans_of(case), listed),
        each_row(lambda row, listed: len(set(listed) & set(WORD.findall(row.text)))),
        _PARTS,
        {"listed": (["the", "to"], ["a", "aa", "too", "中", "😀"], [])},
    ),
    Check(
        "rules.sentence_counts",
        lambda case: counts.sentence_counts(case.points, *flagged_words(case)),
        each_row(lambda row: sum(_sentences(line) for line, _ in row.lines)),
        _PARTS,
    ),
    Check(
        "rules.latin_lengths",
        lambda case: counts.latin_lengths(case.points, spans_of(case)),
        lambda case: [latin_length(word) for row in case.rows for word in WORD.findall(row.text)],
        [*_RANGE_ENDS, *"a "],
    ),
    Check(
        "rules.letter_counts",
        lambda case: np.transpose(counts.letter_counts(case.points, *flagged_words(case), case.chosen)),
        each_row(_letter_counts),
        _PARTS,
    ),
    Check(
        "rules.word_repeats",
        _word_repeats,
        each_row(_plain_word_repeats),
        ["a ", "A ", "bb ", "ééé ", ".", "a bb "],
        {"longest": (1, 2, 4, 7)},
    ),
]
