"""Read `noai` and `tdm-reservation` from a page's headers and meta tags."""

import re
from typing import NamedTuple

import numpy as np
from selectolax.lexbor import LexborHTMLParser

from pipeline.extraction.compiled import kernel, kernel_part
from pipeline.extraction.page import PageLimits, admit, to_utf8
from pipeline.opt_outs.settings import AI_AGENTS

_SEPARATORS = re.compile(r"""[\s,;:"']+""")  # the colon follows an agent's name
_ADDRESSEES = {"robots", *(agent.lower() for agent in AI_AGENTS)}
_N, _O, _A, _I, _T, _D, _M, _DASH = np.frombuffer(b"noaitdm-", np.uint8)
_LOWER, _LETTERS = np.uint8(32), np.uint8(26)
_SNIFF_BYTES = 64


class Signals(NamedTuple):
    noai: bool = False
    tdm: int | None = None  # 1 reserves the rights, 0 does not, and None does not say


def signals_of(directives: str | None, reservations: str | None) -> Signals:
    """Each is a list with commas. Of reservations that disagree, the one that reserves holds."""
    stated = _tokens(reservations)
    return Signals("noai" in _tokens(directives), 1 if "1" in stated else 0 if "0" in stated else None)


def _tokens(values: str | None) -> list[str]:
    return _SEPARATORS.split(values.lower()) if values else []


def meta_signals(html: np.ndarray, content_type: str | None) -> Signals:
    """Raises PageLimitError for a page that may have a signal but is too much to parse."""
    is_wide = b"\0" in html[:_SNIFF_BYTES].tobytes()  # UTF-16, whose letters the scan would miss
    if not is_wide and not _mentions_a_signal(html):
        return Signals()
    page = admit(to_utf8(html.tobytes(), content_type), PageLimits())
    directives, reservations = [], []
    for tag in LexborHTMLParser(page.markup).css("meta[name]"):
        name, content = (tag.attrs.get("name") or "").strip().lower(), tag.attrs.get("content") or ""
        if name in _ADDRESSEES or name.endswith("bot"):
            directives.append(content)
        elif name == "tdm-reservation":
            reservations.append(content)
    return signals_of(",".join(directives), ",".join(reservations))


@kernel_part
def _is(byte: np.uint8, letter: np.uint8) -> np.bool_:
    return np.uint8(byte | _LOWER) == letter


@kernel_part
def _is_no_letter(byte: np.uint8) -> np.bool_:
    return np.uint8(np.uint8(byte | _LOWER) - _A) >= _LETTERS


@kernel
def _mentions_a_signal(data: np.ndarray) -> bool:
    """Whether a word is `noai` or begins `tdm-`. It has no branch, so that it compiles to vector code."""
    found = np.False_
    for at in range(len(data) - 5):
        a, b, c, d = data[at + 1], data[at + 2], data[at + 3], data[at + 4]
        noai = _is(a, _N) & _is(b, _O) & _is(c, _A) & _is(d, _I) & _is_no_letter(data[at + 5])
        tdm = _is(a, _T) & _is(b, _D) & _is(c, _M) & (d == _DASH)
        found |= (noai | tdm) & _is_no_letter(data[at])
    return bool(found)
