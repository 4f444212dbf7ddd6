"""Guess the kind of each line of a text that has no markup: code, formula, table row or prose."""

import numpy as np
import pyarrow as pa

from pipeline.extraction.compiled import kernel, kernel_part, widen
from pipeline.extraction.parsing import markup as m
from pipeline.kernels.buffers import string_array, string_buffers
from pipeline.stage import CODE, FORMULA, PROSE, TABLE

_PROSE, _CODE, _FORMULA, _TABLE = (PROSE + CODE + FORMULA + TABLE).encode()

# What a line looks like by itself. Its neighbours then decide its kind.
_WORDS, _BLANK, _FITS_CODE, _SURE_CODE, _PIPED, _BOXED, _RULE = range(7)
_OPENS, _LEADS = 1, 2
_OPENING = "if elif else for while try except finally with class def case"
_LEADING = (
    "import from return pass break continue raise yield assert del package using const let var fn func "
    "function public private protected static end echo print use export"
)
_KEYWORDS = m.name_table(dict.fromkeys(_OPENING.split(), _OPENS) | dict.fromkeys(_LEADING.split(), _LEADS))
_IMPORT, _INCLUDE = m.name_hash("import"), m.name_hash("#include")
_PLUS, _LOWER_S = b"+s"
_TICK, _TILDE, _DOLLAR, _BACKSLASH, _PIPE, _COLON, _SEMICOLON, _HASH, _DOT, _COMMA = b"`~$\\|:;#.,"
_PAREN, _UNPAREN, _BRACE, _UNBRACE, _BRACKET, _UNBRACKET, _UNDERSCORE, _STAR, _AT, _TAB = b"(){}[]_*@\t"
_MAX_CODE_LINE = 240
_SENTENCE_WORDS = 6  # plain words in a row that code does not have
_MAX_FORMULA_LINES = 40


def guess_line_kinds(texts: pa.StringArray) -> pa.StringArray:
    """For each text, a letter for each line."""
    return string_array(*_guess_buffers(*string_buffers(texts)))


def guess_kinds(text: str) -> str:
    data = np.frombuffer(text.encode(), np.uint8)
    return _guess_buffers(data, np.array([0, len(data)]))[0].tobytes().decode()


def _guess_buffers(data: np.ndarray, offsets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    lines = np.count_nonzero(data[offsets[0] : offsets[-1]] == m.NEWLINE) + len(offsets) - 1
    kinds, looks = np.empty((2, lines), np.uint8)
    bounds = np.zeros(len(offsets), np.int64)
    _guess(data, offsets, kinds, looks, bounds)
    return kinds, bounds


@kernel_part
def _is_name(byte: int) -> bool:
    return m.is_letter(byte) or 48 <= byte <= 57 or byte == _UNDERSCORE


@kernel_part
def _is_pair(line: np.ndarray, at: int, first: int, second: int) -> bool:
    return 0 <= at < len(line) - 1 and line[at] == first and line[at + 1] == second


@kernel_part
def _tally(line: np.ndarray) -> tuple[int, int, int, int]:
    """The line's calls, operators and spaces, and its longest run of plain words, up to a sentence."""
    calls = operators = spaces = run = longest_run = 0
    before, is_word = m.SPACE, True
    for at in range(len(line)):
        byte = widen(line[at])
        if byte == m.SPACE:
            spaces += 1
            run = run + 1 if is_word and before != m.SPACE else 0
            longest_run, is_word = max(longest_run, run), True
            if run == _SENTENCE_WORDS:
                break
        elif byte < 0x80 and not m.is_letter(byte) and byte != _COMMA:
            is_word = False
            is_plural = _is_pair(line, at + 1, _LOWER_S, _UNPAREN)  # as in "file(s)"
            calls += byte == _PAREN and _is_name(before) and not is_plural
            operators += byte in (m.EQUALS, _UNDERSCORE) or (
                byte == before and byte in (_COLON, m.LESS, _PLUS)
            )
        before = byte
    return calls, operators, spaces, longest_run


@kernel_part
def _look_as_code(line: np.ndarray, indented: bool) -> int:
    if line[-1] == _DOT:
        return _WORDS
    calls, operators, spaces, longest_run = _tally(line)
    first, last, has_syntax = line[0], line[-1], calls + operators > 0
    if longest_run >= _SENTENCE_WORDS:
        return _WORDS
    word, at = m.HASH_SEED, 0
    while at < len(line) and (_is_name(line[at]) or line[at] in (_DOT, _BRACKET, _UNBRACKET, _HASH)):
        word, at = m.mix(word, line[at]), at + 1
    starts_with_name = 97 <= first <= 122 or first == _UNDERSCORE
    keyword = m.look_up(_KEYWORDS, word) if starts_with_name else 0
    assigns = starts_with_name and at < len(line) - 3 and m.EQUALS in (line[at + 1], line[at + 2])
    is_call = starts_with_name and at < len(line) and line[at] == _PAREN
    if (
        last == _BRACE
        or (last == _SEMICOLON and (has_syntax or (keyword > 0 and spaces < 3)))
        or (last == _COLON and keyword == _OPENS and (has_syntax or (indented and spaces < 2)))
        or (last == _UNPAREN and calls > 0 and (keyword > 0 or assigns or is_call))
        or (word == _INCLUDE and last in (m.GREATER, m.QUOTE))
        or (word == _IMPORT and keyword > 0 and spaces == 1)
        or (indented and (assigns or (keyword > 0 and has_syntax)))
    ):
        return _SURE_CODE
    fits = (
        keyword > 0
        or assigns
        or first in (_UNBRACE, _UNPAREN, _UNBRACKET, _BRACE)
        or (first == _AT and spaces == 0)
        or (last == _SEMICOLON and spaces < 4)
        or (has_syntax and last in (_COMMA, _PAREN, _UNPAREN, _BRACKET, _UNBRACKET, _UNBRACE))
    )
    return _FITS_CODE if fits else _WORDS


@kernel_part
def _look(line: np.ndarray, indented: bool) -> int:
    """`line` is stripped and not empty."""
    pipes = ruling = 0
    for at in range(len(line)):
        byte = line[at]
        pipes += byte == _PIPE
        ruling += (byte == m.DASH) | (byte == _COLON) | (byte == m.SPACE)
    if pipes > 0 and ruling > 2 and pipes + ruling == len(line):
        return _RULE
    if pipes > 2 and line[0] == _PIPE and line[-1] == _PIPE:
        return _BOXED
    look = _look_as_code(line, indented) if len(line) <= _MAX_CODE_LINE else _WORDS
    if look != _WORDS:
        return look
    is_comment = line[0] == _HASH or (line[0] == m.SLASH and len(line) > 1 and line[1] in (m.SLASH, _STAR))
    return _FITS_CODE if indented or is_comment else _PIPED if pipes else _WORDS


@kernel_part
def _fence(line: np.ndarray) -> int:
    """The length of a code fence that starts the line, negative for tildes, or 0."""
    length = 0
    while length < len(line) and line[length] == line[0] and line[0] in (_TICK, _TILDE):
        length += 1
    if length < 3 or m.find(line, length, line[0] + 0) < len(line):
        return 0
    return length if line[0] == _TICK else -length


@kernel_part
def _read_lines(text: np.ndarray, kinds: np.ndarray, looks: np.ndarray) -> int:
    """Mark what stands between fences, note the look of every other line, and count the lines."""
    at = count = fence = fence_line = 0
    formula_line = -1
    while at <= len(text):
        start, stop = at, m.find(text, at, m.NEWLINE)
        line_start, at = at, stop + 1
        while start < stop and text[start] <= m.SPACE:
            start += 1
        while start < stop and text[stop - 1] <= m.SPACE:
            stop -= 1
        line = text[start:stop]
        kinds[count], looks[count] = _PROSE, _WORDS if len(line) else _BLANK
        mark = _fence(line)
        if fence:
            if mark * fence > 0 and abs(fence) <= abs(mark) == len(line):
                kinds[fence_line : count + 1] = _CODE
                fence = 0
        elif mark > 0 or mark == -3:  # longer runs of tildes are ornaments
            fence, fence_line = mark, count
        if len(line):
            looks[count] = _look(line, start - line_start > 1 or text[line_start] == _TAB)
        if len(line) > 1 and not fence:
            opens = _is_pair(line, 0, _DOLLAR, _DOLLAR) or _is_pair(line, 0, _BACKSLASH, _BRACKET)
            end = len(line) - (3 if line[-1] in (_DOT, _COMMA) else 2)
            closes = _is_pair(line, end, _DOLLAR, _DOLLAR) or _is_pair(line, end, _BACKSLASH, _UNBRACKET)
            if _is_pair(line, 1, _DOLLAR, _DOLLAR):
                opens = closes = False  # "$$$" rates a price
            if opens and closes and len(line) > 4:
                kinds[count] = _FORMULA
            elif closes and formula_line >= 0 and count - formula_line < _MAX_FORMULA_LINES:
                kinds[formula_line : count + 1] = _FORMULA
                formula_line = -1
            elif opens:
                formula_line = count
        count += 1
    return count


@kernel_part
def _mark_runs(kinds: np.ndarray, looks: np.ndarray) -> None:
    """Code needs two sure lines in a run, or one and two that fit. A table needs a rule or two boxed rows."""
    line = 0
    while line < len(kinds):
        first = last = line
        sure = fitting = boxed = 0
        while line < len(kinds) and kinds[line] == _PROSE and _BLANK <= looks[line] <= _SURE_CODE:
            if looks[line] != _BLANK:
                first, last = first if sure + fitting else line, line
            sure += looks[line] == _SURE_CODE
            fitting += looks[line] == _FITS_CODE
            line += 1
        if sure and 2 * sure + fitting >= 4 and fitting <= 12 * sure:
            kinds[first : last + 1] = _CODE
        if line > first:
            continue
        while line < len(kinds) and kinds[line] == _PROSE and looks[line] >= _PIPED:
            boxed += 2 if looks[line] == _RULE and line > first else looks[line] == _BOXED
            line += 1
        if boxed >= 2:
            kinds[first:line] = _TABLE
        line = max(line, first + 1)


@kernel
def _guess(
    data: np.ndarray, offsets: np.ndarray, kinds: np.ndarray, looks: np.ndarray, bounds: np.ndarray
) -> None:
    for row in range(len(offsets) - 1):
        first = bounds[row]
        last = bounds[row + 1] = first + _read_lines(
            data[offsets[row] : offsets[row + 1]], kinds[first:], looks[first:]
        )
        _mark_runs(kinds[first:last], looks[first:last])
