"""C4's line rules, as string methods and regular expressions."""

import re
from typing import Any

import numpy as np

from pipeline.kernel_checks.case import Case, Row
from pipeline.kernel_checks.check import Check, each_row
from pipeline.kernel_checks.reading import has
from pipeline.kernels.c4_lines import ENGLISH, UNPUNCTUATED, UNTOUCHED, LineRules, clean_lines
from pipeline.kernels.unicode import TERMINAL, UNSPACED

_CITATION = r"\[\d*]|\[edit]|\[citation needed]"
_FORMULA = r"\$\$[^$]+\$\$|\$(?![\0- ])[^$]+(?<![\0- ])\$(?![0-9])"
_POLICY = "terms of use|(privacy|cookie) policy|(uses|use of|use) cookies"
_PARTS = [
    *'aé中ก፡ \n."[]{$7٣\r\u2028\u3000。»',
    *(" a b c ", " a b c.\n", "...", "$a[0]_{i}$", "$$"),
    *("[1] a b c. [2]", "[12]", "[]", "[edit]", "[Edit]", "[citation needed]"),
    *("JavaScript", "java[1]script", "Lorem Ipsum", "Terms of USE", "use cookies", "Privacy policy"),
]


def _measure(line: str, by_script: bool) -> tuple[int, int]:
    """The words, and the length of the longest."""
    if not by_script:
        return len(line.split()), max(map(len, line.split()), default=0)
    shapes = "".join(" " if c.isspace() or c == "፡" else "u" if has(c, UNSPACED) else "a" for c in line)
    quarters = sum(2 if character >= "\u3000" else 1 for character in line if has(character, UNSPACED))
    longest = max(map(len, re.findall("u?a+", shapes)), default=0)
    return len(re.findall(r"\ba", shapes)) + quarters // 4, longest


def _ends_sentence(line: str, by_script: bool) -> bool:
    if not line or line.endswith("..."):
        return False
    return line[-1] in ".!?\"'" or (by_script and (has(line[-1], TERMINAL) or line[-1] in "»«“”」』|৷།༎"))


def _clean_line(line: str, mode: int, rules: LineRules) -> tuple[str | None, bool, bool]:
    """The line as it is kept, or None; whether it counts as lorem ipsum; whether as a curly bracket."""
    words, longest = _measure(line, mode != ENGLISH)
    formula = _FORMULA if rules.inline_math else "(?!)"
    curly = "{" in re.sub(formula, "", line)
    if rules.citations:
        line = re.sub(f"({formula})|{_CITATION}", lambda found: found[1] or "", line)
    if words < rules.min_words or longest > rules.max_word_length:
        return None, False, False
    if rules.terminal_mark and mode != UNPUNCTUATED and not _ends_sentence(line, mode != ENGLISH):
        return None, False, False
    lowered = line.encode().lower().decode()  # only ASCII changes
    lorem = "lorem ipsum" in lowered
    if rules.javascript and "javascript" in lowered:
        return None, lorem, False
    return None if rules.policy and re.search(_POLICY, lowered) else line, lorem, curly


def _plain_clean_lines(row: Row, spared: str, **rules: Any) -> tuple[str, str, int, int, int]:
    spared = "pcft" if row.mode == UNTOUCHED else spared
    kept, removed, lorems, curlies = [], 0, 0, 0
    for whole, kind in row.lines:
        if kind in spared:
            kept.append((whole, kind))
            continue
        for line in f"{whole}\n".splitlines():
            cleaned, lorem, curly = _clean_line(line.strip(), row.mode, LineRules(**rules))
            removed += cleaned is None and line.strip() != ""
            lorems, curlies = lorems + lorem, curlies + curly
            kept += [] if cleaned is None else [(cleaned, kind)]
    for end, trim in ((0, str.lstrip), (-1, str.rstrip)):
        while kept and kept[end][1] not in spared and not kept[end][0].strip():
            del kept[end]
        if kept and kept[end][1] not in spared:
            kept[end] = (trim(kept[end][0]), kept[end][1])
    lines, kinds = zip(*kept or [("", "p")], strict=True)
    return "\n".join(lines), "".join(kinds), removed, lorems, curlies


def _clean_lines(case: Case, spared: str, **rules: Any) -> list[tuple]:
    modes = np.array([row.mode for row in case.rows], np.int64)
    text, kinds, *counts = clean_lines(case.texts, case.kinds, modes, spared, LineRules(**rules))
    return list(zip(text.to_pylist(), kinds.to_pylist(), *counts, strict=True))


_SETTINGS = {
    "spared": ("", "c", "cft"),
    "min_words": (0, 1, 3),
    "max_word_length": (1000, 16),
    **dict.fromkeys(("citations", "terminal_mark", "javascript", "policy", "inline_math"), (False, True)),
}
CHECKS = [Check("rules.clean_lines", _clean_lines, each_row(_plain_clean_lines), _PARTS, _SETTINGS)]
