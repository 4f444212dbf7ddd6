"""Copy a page without the parts that hold no text: scripts, styles, comments and most attributes.

They are three quarters of a page's bytes, and every later step is the cheaper for it. In the copy,
each `<` starts a tag and no element holds unescaped text, so later scans need few of HTML's rules.
"""

from typing import NamedTuple

import numpy as np

from pipeline.extraction.compiled import kernel, kernel_part
from pipeline.extraction.memory import write
from pipeline.extraction.parsing import markup as m
from pipeline.extraction.parsing import spellings as s
from pipeline.extraction.parsing.markup import TAG, TAG_TABLE, TRAITS

_DROPPED, _VERBATIM, _ESCAPABLE, _UNUSED, _FORMULA_PART = range(1, 6)
_ROLES = m.name_table(
    dict.fromkeys(("script", "style", "iframe", "noembed", "noframes"), _DROPPED)
    | dict.fromkeys(("xmp", "plaintext"), _VERBATIM)
    | dict.fromkeys(("title", "textarea"), _ESCAPABLE)
    | dict.fromkeys(("link", "source"), _UNUSED)
    | dict.fromkeys(("path", "g", "use", "circle", "rect", "polygon", "defs", "stop"), _UNUSED)  # of SVG
    | dict.fromkeys(("math", "annotation", "mfenced", "mjx-container"), _FORMULA_PART)
)
_EVERYWHERE, _ON_META, _ON_FORMULA, _LINK = 1, 2, 4, 8
_ATTRIBUTES = m.name_table(
    dict.fromkeys(("class", "id", "role", "itemprop", "style", "start"), _EVERYWHERE)
    | dict.fromkeys(("hidden", "aria-hidden", "aria-labelledby"), _EVERYWHERE)
    | dict.fromkeys(("name", "property", "content"), _ON_META)
    | dict.fromkeys(("type", "alt", "src", "alttext", "encoding", "display", "open", "close"), _ON_FORMULA)
    | {"href": _LINK}
)
_SCRIPT, _PLAINTEXT, _IMG, _META, _TYPE, _MATH = (
    m.name_hash(name) for name in ("script", "plaintext", "img", "meta", "type", "math")
)
_LESS, _AMPERSAND, _HREF, _PAGE_HREF, _PRE, _END_PRE, _TEX, _END_TEX, _SELF_CLOSE = (
    np.frombuffer(text, np.uint8)
    for text in (
        b"&lt;",
        b"&amp;",
        b" href",
        b' href="#"',
        b"<pre>",
        b"</pre>",
        b"<x-script",
        b"</x-script>",
        b" /",
    )
)
_QUESTION, _HASH, _AND, _RETURN = b"?#&\r"
_PRE_TAG, _LISTING_TAG, _BODY_TAG = TAG["pre"], TAG["listing"], TAG["body"]


class SlimPage(NamedTuple):
    markup: bytes
    spellings: np.ndarray
    may_have_formulas: bool
    attribute_pairs: int  # what a parser of the whole page compares to find repeated attributes


def slim(page: bytes) -> SlimPage:
    out = np.empty(5 * len(page) + 32, np.uint8)  # memory is only taken as it is written
    spellings, recent = np.empty(2 * len(page) + 32, np.uint8), np.zeros((s.SLOTS, 2), np.int64)
    spellings[0] = m.GREATER
    size, spelt, may_have_formulas, pairs = _slim(np.frombuffer(page, np.uint8), out, spellings, recent)
    return SlimPage(out[:size].tobytes(), spellings[:spelt], may_have_formulas, pairs)


@kernel_part
def _write_escaped(out: np.ndarray, size: int, part: np.ndarray, has_entities: bool) -> int:
    for byte in part:
        if byte == m.LESS or (byte == _AND and not has_entities):
            size = write(out, size, _LESS if byte == m.LESS else _AMPERSAND)
        else:
            out[size] = byte
            size += 1
    return size


@kernel_part
def _skip_comment(data: np.ndarray, at: int) -> int:
    """The position after the comment, doctype or processing instruction whose `<` is at `at`."""
    is_comment = _starts_comment(data, at)
    at = m.find(data, at, m.GREATER)
    while is_comment and at < len(data):
        last = at - 2 if data[at - 1] == m.BANG else at - 1
        if data[last] == m.DASH and data[last - 1] == m.DASH:
            break
        at = m.find(data, at + 1, m.GREATER)
    return at + 1


@kernel_part
def _starts_comment(data: np.ndarray, at: int) -> bool:
    return at + 3 < len(data) and data[at + 1] == m.BANG and data[at + 2] == m.DASH and data[at + 3] == m.DASH


@kernel_part
def _raw_text_end(data: np.ndarray, at: int, name: int) -> int:
    """Where the element's end tag starts. Inside `<!-- -->`, a script may hold a whole other script."""
    commented = nested = False
    while name != _PLAINTEXT:
        start = m.find(data, at, m.LESS)
        if start + 2 >= len(data):
            break
        if commented:
            for close in range(at, start):
                if data[close] == m.GREATER and data[close - 1] == m.DASH and data[close - 2] == m.DASH:
                    commented = nested = False
        is_end = data[start + 1] == m.SLASH
        # The bounded slice keeps a run of `<<<` linear.
        if m.read_tag_name(data[: start + 12], start + 1 + is_end)[0] == name:
            if is_end and not nested:
                return start
            nested = commented and not is_end
        commented |= name == _SCRIPT and _starts_comment(data, start)
        at = start + 1
    return len(data)


@kernel_part
def _write_attributes(
    data: np.ndarray, at: int, wanted: int, out: np.ndarray, size: int
) -> tuple[int, int, int, bool]:
    """The tag's end (past the data if it has none), the new size, the attributes, and whether it is TeX."""
    count, is_tex = 0, False
    while True:
        while at < len(data) and (data[at] <= m.SPACE or data[at] == m.SLASH):
            at += 1
        if at >= len(data) or data[at] == m.GREATER:
            return at + 1, size, count, is_tex
        first, count = at, count + 1
        name, start, stop, at = m.read_attribute(data, at)
        use = m.look_up(_ATTRIBUTES, name)
        if use == _LINK:
            size = write(out, size, _PAGE_HREF if stop > start and data[start] == _HASH else _HREF)
        elif use & wanted and (stop > start or data[stop - 1] != m.EQUALS):
            out[size] = m.SPACE
            write(out, size + 1, data[first:at])
            # A control byte is white space here but not to the parser, which would end the tag elsewhere.
            for place in range(size + 1, size + 1 + start - first):
                out[place] = max(out[place], m.SPACE)
            size += 1 + at - first
        is_tex |= name == _TYPE and m.read_tag_name(data[:stop], start)[0] == _MATH


@kernel_part
def _is_indentation(text: np.ndarray) -> bool:
    """Whether it is only the source's own line break between two blocks."""
    for byte in text:
        if byte > m.SPACE:
            return False
    return len(text) > 0 and (text[0] == m.NEWLINE or text[0] == _RETURN)


@kernel
def _slim(
    data: np.ndarray, out: np.ndarray, spellings: np.ndarray, recent: np.ndarray
) -> tuple[int, int, bool, int]:
    at = size = pairs = last_end = 0
    spelt, has_formulas, after_block = 1, False, False
    while at < len(data):
        start = m.find(data, at, m.LESS)
        size = write(out, size, data[at:start])
        if start + 2 >= len(data):
            break
        is_end = data[start + 1] == m.SLASH
        if not m.is_letter(data[start + 1 + is_end]):
            if is_end or data[start + 1] == m.BANG or data[start + 1] == _QUESTION:
                at = _skip_comment(data, start)
            else:
                at, size = start + 1, write(out, size, _LESS)
            continue
        name, named = m.read_tag_name(data, start + 1 + is_end)
        role, tag = m.look_up(_ROLES, name), m.look_up(TAG_TABLE, name)
        is_block = TRAITS[tag] & m.BLOCK != 0
        if is_block and after_block and _is_indentation(out[last_end:size]):
            size = last_end
        before = size
        wanted = _EVERYWHERE | (_ON_META if name == _META else 0)
        if name == _IMG:
            at = _write_attributes(data, named, 0, out, size)[0]
            role = _FORMULA_PART if s.hints_at_formula(data[named:at]) else 0
        if role == _FORMULA_PART or name == _SCRIPT:
            wanted |= _ON_FORMULA
        size = bare = write(out, size, _TEX if name == _SCRIPT else data[start:named])
        at, size, attributes, is_tex = _write_attributes(data, named, wanted, out, size)
        pairs += attributes * (attributes - 1) // 2
        if at > len(data):
            return before, spelt, has_formulas, pairs
        if size > bare and role == 0 and wanted == _EVERYWHERE and tag != _BODY_TAG:
            size, spelt = s.refer(out, before, bare, size, spellings, spelt, recent)
        # A browser would take all that follows `<iframe/>` for its content; the author did not mean that.
        closes_itself = data[at - 2] == m.SLASH and name != _SCRIPT
        size = write(out, size, _SELF_CLOSE) if closes_itself else size
        out[size] = m.GREATER
        size += 1
        is_tex &= name == _SCRIPT and not is_end
        has_formulas |= is_tex or role == _FORMULA_PART
        if role == 0 or role == _FORMULA_PART or (role == _ESCAPABLE and is_end):
            after_block = is_block and (is_end or tag not in (_PRE_TAG, _LISTING_TAG))
            last_end = size
            continue
        if not is_tex and (role != _ESCAPABLE or closes_itself):
            size = before
        if is_end or closes_itself or role == _UNUSED:
            continue
        start, at = at, _raw_text_end(data, at, name)
        size = write(out, size, _PRE) if role == _VERBATIM else size
        if is_tex or role != _DROPPED:
            size = _write_escaped(out, size, data[start:at], role == _ESCAPABLE)
        if is_tex or role == _VERBATIM:
            size = write(out, size, _END_TEX if is_tex else _END_PRE)
    return size, spelt, has_formulas, pairs
