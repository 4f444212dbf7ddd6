"""The word splitter, as regular expressions."""

from itertools import accumulate

import regex

from pipeline.kernel_checks.case import Case, Row
from pipeline.kernel_checks.check import Check, each_row
from pipeline.kernel_checks.reading import cut, flags_of, has, strings
from pipeline.kernels import words
from pipeline.kernels.unicode import MARK, TERMINAL, UNSPACED

_ABBREVIATIONS, _UNITS, _CONTRACTIONS = (entries.split() for entries in words._VOCABULARY.values())
_QUOTE = "\"'`´‘’‚“”„«»〈〉《》「」『』【】（）"
_EDGE = rf"()\[\]{{}}<>,:;!?#&*_–—…·¡¿،؛؟۔।、。！，：；？～{_QUOTE}\p{{So}}"
_LEADING = regex.compile(rf"\.\.+|\+(?!\d)|(?!['’]s$)[{_EDGE}%=§\p{{Sc}}]")
_TRAILING = regex.compile(
    rf"(?r)[{_EDGE}]|\.\.+|(?<=\d)(?:[+%\p{{Sc}}]|\L<units>)|['’][sS]|(?<=\p{{L}})\L<contractions>"
    rf"|(?<=\p{{Lu}}\p{{Lu}}|[^\P{{L}}\p{{Lu}}]|[\p{{M}}\d{_EDGE}%+-])\.",
    units=_UNITS,
    contractions=[entry.replace("'", apostrophe) for entry in _CONTRACTIONS for apostrophe in "'’"],
)
_JOINING = regex.compile(
    rf"(?<=.)([\p{{So}}…]|\.\.+|(?<=[\p{{Ll}}{_QUOTE}])\.(?=[\p{{Lu}}{_QUOTE}])|(?<=\p{{L}}),(?=\p{{L}})"
    r"|(?<=\d)[-+*^](?=[\d-])|(?<=[\p{L}\d])(?:-{1,3}|[–—~/:<=>])(?=\p{L}))"
)
_LABEL = r"[\p{L}\d_-]"
_ADDRESS = regex.compile(
    rf"(?:(?:[^/?#:]|://)*@)?(?:(?:{_LABEL}++\.)*{_LABEL}*://)*(?:{_LABEL}++\.)+\p{{Ll}}{{2,}}"
    r"(?:(?!://)[/?#:].*)?"
)
_PARTS = [
    *"aZs7é中ก😀 \0\n.,-/:@'’\"(«)$€%+*^=~—…#?_。",
    *("word", "Next", "US", "...", "--", "n't", "'s", "’re", "km", "7m", "a.m.", "Mr.", "e.g.", "Calif."),
    *(" a.com", "http://", " U.S. ", " NASA. ", " a-b.com", " a-b@c.de/f-g "),
]


def plain_words(text: str, by_script: bool = False) -> list[str]:
    found = []
    for chunk in text.split():
        edges = {0, *accumulate(map(len, _split_chunk(chunk)))}
        if by_script:
            alone = regex.finditer("om*", "".join(map(_role, chunk)))
            edges |= {edge for match in alone for edge in match.span()}
        found += cut(chunk, sorted(edges))
    return found


def _split_chunk(chunk: str) -> list[str]:
    front, back = [], []
    while len(chunk) > 1 and (found := _LEADING.match(chunk)):
        front.append(found[0])
        chunk = chunk[found.end() :]
    while len(chunk) > 1 and chunk not in _ABBREVIATIONS and (found := _TRAILING.match(chunk)):
        back.append(found[0])
        chunk = chunk[: found.start()]
    return [*front, *([chunk] if _ADDRESS.fullmatch(chunk) else _JOINING.split(chunk)), *reversed(back)]


def _role(character: str) -> str:
    """A mark, a word of its own, or any other."""
    if has(character, MARK):
        return "m"
    return "o" if has(character, UNSPACED | TERMINAL) and not character.isascii() else "a"


def _split_words(case: Case) -> list[tuple]:
    spans, flags = words.split_words(case.points, case.chosen)
    return list(zip(strings(case.points, spans), cut(flags, spans.rows), strict=True))


def _plain_split_words(row: Row) -> tuple[list[str], list[int]]:
    found = plain_words(row.text, row.chosen)
    return found, list(map(flags_of, found))


# The kernel takes letters and their case from Python, which may know an older Unicode than `regex` does.
CHECKS = [Check("rules.split_words", _split_words, each_row(_plain_split_words), _PARTS, any_character=False)]
