"""Read CSV as spreadsheets save it: with any usual delimiter, and perhaps a title above the header."""

import csv
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import suppress
from itertools import islice
from typing import Any

from core.user_files.bad_rows import BadRow, NotUtf8, Rows
from core.user_files.names import plain_key
from core.user_files.text import MAX_LINE_CHARACTERS, BadFile, is_utf8

DELIMITERS = ",;\t|"
TITLE_ROWS = 10
Records = Iterator[tuple[int, list[str]]]  # the line on which each starts, and its cells
# From the cells of a first row: those cells if it is a header, other names if it is data, or else None.
ColumnsOf = Callable[[list[str]], list[str] | None]


def records(lines: Iterable[str], delimiter: str, quoted: bool = True) -> Records:
    """Empty ones are left out. An open quote would swallow the rows after it, so it fails the file."""
    csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE_CHARACTERS))
    quoting: Any = csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE
    reader = csv.reader(lines, delimiter=delimiter, quoting=quoting, strict=True, skipinitialspace=True)
    line = 1
    try:
        for cells in reader:
            if any(map(str.strip, cells)):
                yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        raise BadFile(
            f", row {line}: it is not valid CSV ({error}). Close every quote, and double one inside a cell."
        ) from None


def find_header(
    text: str, is_header: Callable[[list[str]], object], delimiters: str = DELIMITERS
) -> tuple[int, list[str], str]:
    """The line (or 0) and cells of the first row that passes, and the delimiter that cuts it finest."""
    found: list[tuple[int, list[str], str]] = []
    for delimiter in delimiters:
        with suppress(BadFile):
            rows = _possible_headers(text, delimiter)
            found += islice(((line, cells, delimiter) for line, cells in rows if is_header(cells)), 1)
    return min(found, key=lambda one: (one[0], -len(one[1])), default=(0, [], ""))


def _possible_headers(text: str, delimiter: str) -> Records:
    """Right below a row that is as full, a cell such as "question" is a value and no column's name."""
    full_above = 0
    for line, cells in islice(records(_lines(text), delimiter), TITLE_ROWS):
        full = sum(bool(cell.strip()) for cell in cells)
        if not 1 < full <= full_above or not next(islice(_lines(text), line - 2, None)).strip(
            f"{delimiter} \n"
        ):
            yield line, cells
        full_above = 0 if cells[0].startswith("#") else full


def table_rows(
    text: str, columns_of: ColumnsOf, wanted: str, tabs_first: bool = False, used: Collection[str] = ()
) -> Rows:
    """Each row by the names of its columns. `wanted` says which header would do.

    If the plain keys of the `used` columns are given, the others may share a name.
    """
    start, first, delimiter = find_header(text, columns_of, "\t" * tabs_first + DELIMITERS)
    if not start or not (header := columns_of(first)):
        if text.strip():
            begins = f"It begins with {text[:200].strip()[:80]!r}."
            raise BadFile(f" has no header with {wanted}. {begins} Add one, and save it as UTF-8.")
        return
    quoted = delimiter != "\t" or _quotes_pair_up(text)
    rows = (record for record in records(_lines(text), delimiter, quoted) if record[0] >= start)
    while not header[-1].strip():
        header = header[:-1]
    names = list(map(plain_key, header))
    _refuse_twins(name for name in names if name in used or not used)
    for line, cells in rows:
        if plain_key(cells[0]) == names[0] and list(map(plain_key, cells[: len(names)])) == names:
            continue  # the header, which files that are joined have again
        if len(cells) < len(header) or any(map(str.strip, cells[len(header) :])):
            hint = " (quote a cell that holds the delimiter)" if len(cells) > len(header) else ""
            yield line, BadRow(f"it has {len(cells)} cells, not {len(header)}{hint}")
        elif not is_utf8("".join(cells)):
            yield line, NotUtf8()
        else:
            yield line, dict(zip(header, cells, strict=False))


def _lines(text: str) -> Iterator[str]:
    """Not through `io.StringIO`, which would copy the text at four bytes a character."""
    start = 0
    while start < len(text):
        yield text[start : (start := text.find("\n", start) + 1 or len(text))]


def _quotes_pair_up(text: str) -> bool:
    """In tab-separated data sets, such as GLUE's, a quotation mark is often just text."""
    try:
        return not any(
            "\t" in cell and "\n" in cell for _, row in records(_lines(text), "\t") for cell in row
        )
    except BadFile:
        return False


def _refuse_twins(names: Iterable[str]) -> None:
    seen = set()
    for name in filter(None, names):
        if name in seen:
            raise BadFile(f" has two columns for {name[:60]}. Delete or rename one.")
        seen.add(name)
