"""Write the kept blocks as lines, each with its kind."""

import re
from typing import NamedTuple

import numpy as np

from pipeline.extraction.parsing import blocks as b
from pipeline.extraction.plain import guess_kinds
from pipeline.extraction.scoring import wording
from pipeline.extraction.scoring.layout import Layout
from pipeline.stage import CODE, FORMULA, PROSE, TABLE

_SPECIAL = b.IN_CODE | b.IN_FORMULA | b.IN_ROW
_WORD = re.compile(r"\w")
# What MathJax and KaTeX would typeset in a browser. A formula holds no second opener, so search is linear.
_INLINE_TEX = re.compile(r"(?<!\\)\\\(((?:[^\\]|\\[^()])++)\\\)")
_DISPLAY_TEX = re.compile(r"(?<!\\)\\\[((?:[^\\]|\\[^\[\]])++)\\\]")
_ENVIRONMENT = re.compile(r"\\begin\{(?:equation|align|eqnarray|gather|multline)\*?\}.*\}", re.DOTALL)
_ONE_FORMULA = re.compile(r"\$(?=[^$]*[\\^_=])[^$\n]++\$[.,;]?")


class MainText(NamedTuple):
    text: str
    line_kinds: str


def render(page: Layout, keep: np.ndarray) -> MainText:
    texts, kinds = [], []
    blocks, data = page.document.blocks, page.document.text.tobytes()
    kept = keep.nonzero()[0]
    columns = (blocks[field].take(kept).tolist() for field in ("start", "stop", "context"))
    for index, start, stop, context in zip(kept.tolist(), *columns, strict=True):
        text, kind = data[start:stop].decode(), PROSE
        if context & _SPECIAL or "\\" in text or not text[:1].isalnum():
            text, kind = _finish(page, index, text, context)
        if text:
            texts.append(text)
            kinds.append(kind * (text.count("\n") + 1) if "\n" in text else kind)
    text = "\n".join(texts)
    # Code and formulas also come without markup.
    marked, guessed = "".join(kinds) or PROSE, guess_kinds(text)
    if guessed.strip(PROSE):
        marked = "".join(
            guess if kind == PROSE else kind for kind, guess in zip(marked, guessed, strict=True)
        )
    return MainText(text, marked)


def _finish(page: Layout, index: int, text: str, context: int) -> tuple[str, str]:
    """A block that may be more than prose, or less: its text, which is empty if it says nothing, and kind."""
    if context & b.IN_CODE:
        text = "\n".join(line.rstrip() for line in text.split("\n")).strip("\n")
        kind = PROSE if _is_preformatted_prose(page, index) else CODE
    elif context & b.IN_FORMULA:
        kind = FORMULA
    else:
        text = _with_dollars(text) if "\\" in text and not context & b.QUOTES_CODE else text
        if context & b.IN_ROW:
            text = text if " | " in text.lstrip("| ") else text.lstrip("| ")  # one cell is no row
        is_row = context & b.IN_ROW and " | " in text
        kind = TABLE if is_row else FORMULA if _ONE_FORMULA.fullmatch(text) else PROSE
    says_something = text.strip() and (kind != PROSE or _WORD.search(text) or text.strip("{}();") == "")
    return text if says_something else "", kind


def _is_preformatted_prose(page: Layout, index: int) -> bool:
    """Mail archives and old books are set in `<pre>`, and must not escape the rules for prose."""
    counts = page.counts[index]
    return (
        not page.document.blocks["context"][index] & b.QUOTES_CODE
        and counts[wording.STOPS] >= 3
        and counts[wording.WORDS] > max(60, 6 * counts[wording.LINES])
        and counts[wording.SYMBOLS] < 0.01 * counts[wording.SIZE]
    )


def _with_dollars(text: str) -> str:
    if _ENVIRONMENT.fullmatch(text):
        return f"$${' '.join(text.split())}$$"
    text = _DISPLAY_TEX.sub(lambda match: f"$${' '.join(match[1].split())}$$", text)
    return _INLINE_TEX.sub(lambda match: f"${' '.join(match[1].split())}$", text)
