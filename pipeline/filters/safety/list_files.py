"""Read the lists that people keep in text files and spreadsheets."""

import io
import re
import unicodedata
from collections.abc import Collection, Iterator
from itertools import chain, islice
from pathlib import Path

from core.errors import UsageError
from core.models import ModelFile
from core.user_files.names import CSV_SUFFIXES, plain_key, suffix_of
from core.user_files.tables import TITLE_ROWS, find_header, records
from core.user_files.text import SAVE_AS_UTF8, BadFile, blocks, is_utf8, open_text

BUNDLED = Path(__file__).resolve().parents[1] / "data"
MAX_CHARACTERS, MAX_WORD_LIST_CHARACTERS = 1 << 29, 1 << 23
ADDRESS_COLUMNS = ("domain", "domainname", "site", "website", "host", "hostname", "url", "link", "page")
WORD_COLUMNS = ("word", "badword", "term", "phrase", "keyword", "text")
_BLOCK_ROWS = 1 << 15
_COMMENT = re.compile(r"(?:^|\s)#+(?:[\s\w]|$).*")  # spares an entry such as #$%!
_BULLET = re.compile(
    r"^[\s\ufeff]*[-*•]\s+|^```.*|[\ufeff\u200b]"
)  # and what else comes along with pasted text
_NO_HEADER = re.compile(r"^\W*#|\.\w")  # a comment, or a row with an address
_ADDRESS = re.compile(r"[^\s.]*\.\w")
_NAMES_ADDRESSES = re.compile(r"(?<![a-z])(?:ur[il]|domain|^address)(?:e?s)?(?![a-z])", re.IGNORECASE)
_QUOTES = '"“”„[]'


def list_file(path: Path, setting: str) -> ModelFile:
    is_bundled = path.is_relative_to(BUNDLED)
    try:
        file = ModelFile.at(path, f"bundled:{path.relative_to(BUNDLED)}" if is_bundled else None)
    except OSError as error:
        raise UsageError(f"{setting}: {path} cannot be read: {error.strerror}. Check the path.") from None
    if not any(entry_blocks(path, (*ADDRESS_COLUMNS, *WORD_COLUMNS))):
        raise UsageError(f"{setting}: {path} has no entry. Put one on each line.")
    return file


def entry_blocks(
    path: Path, columns: Collection[str] = ADDRESS_COLUMNS, max_characters: int = MAX_CHARACTERS
) -> Iterator[list[str]]:
    """The file's lines without comments and blanks, a block at a time.

    Of a table, the columns with these names, or else all cells of a row with tabs between them.
    """
    with open_text(path) as stream:
        texts = blocks(stream, max_characters, "Split it into several lists.")
        for lines in _lines(texts, columns, suffix_of(path) in CSV_SUFFIXES):
            text = "\n".join(lines)
            if any(mark in text for mark in ("#", "- ", "* ", "`")) or not text.isascii():
                lines = [_COMMENT.sub("", _BULLET.sub("", line)) for line in lines]
                text = "\n".join(lines)
            if "\0" in text or not is_utf8(text):
                entry = next(line for line in lines if "\0" in line or not is_utf8(line))
                raise BadFile(f" is not UTF-8 text, in the entry {entry[:60]!a}. {SAVE_AS_UTF8}")
            yield list(filter(None, map(str.strip, lines)))


def _lines(texts: Iterator[str], columns: Collection[str], is_table: bool) -> Iterator[list[str]]:
    first = next(texts, "")
    start, header, delimiter = _header(first, columns, is_table)
    texts = chain(["\n" * start + "".join(first.split("\n", start)[start:])], texts)
    if len(header) == 1 or not (header or is_table):
        yield from (text.split("\n") for text in texts)
        return
    if not header:
        found = re.search("[,;\t]", re.sub(r'"[^"]*"|(?m:^#.*)', "", first))
        delimiter = found[0] if found else ","
    of_addresses = "url" in columns
    chosen = _address_places(header) if of_addresses else _places(header, columns)

    def entry(row: list[str]) -> str:
        cells = [row[place] for place in chosen if place < len(row)] if chosen else row
        if of_addresses:  # before a row's number, or a site's name
            cells = sorted(cells, key=lambda cell: not _ADDRESS.match(cell))
        return "\t".join(" ".join(cell.split()) for cell in cells)

    rows = records(chain.from_iterable(map(io.StringIO, texts)), delimiter)
    entries = (entry(row) for _, row in rows if not _COMMENT.match(row[0]))
    while block := list(islice(entries, _BLOCK_ROWS)):
        yield block


def _header(text: str, columns: Collection[str], is_table: bool) -> tuple[int, list[str], str]:
    """As from `find_header`, unless that row is more likely to hold entries, such as the word "term"."""
    start, header, delimiter = found = find_header(text, lambda cells: _places(cells, columns))
    if not start:
        return found
    places, lines = _places(header, columns), text.split("\n", start + TITLE_ROWS)[: start + TITLE_ROWS]
    below = next((line.split(delimiter) for line in lines[start:] if _COMMENT.sub("", line).strip()), [])
    if places[0] == 0 and not any(_COMMENT.sub("", line).strip() for line in lines[: start - 1]):
        is_header = is_table or len(header) == 1 or len(below) >= len(header)
    else:  # a column of kinds has such a word in every row
        is_header = is_table and len(header) > 1 and _places(below, columns) != places
    return found if is_header else (0, [], "")


def _places(cells: list[str], columns: Collection[str]) -> list[int]:
    if _NO_HEADER.search("\t".join(cells)):
        return []
    return [place for place, cell in enumerate(cells) if plain_key(cell).removesuffix("s") in columns]


def _address_places(header: list[str]) -> list[int]:
    """Beside "Site", "URL to remove" may be the column that is meant. Those of URLs come first."""
    places = {n for n, name in enumerate(header) if _NAMES_ADDRESSES.search(name)}
    places.update(_places(header, ADDRESS_COLUMNS))
    return sorted(places, key=lambda place: ("url" not in header[place].lower(), place))


def words_in(path: Path) -> list[str]:
    """Entries of a word list, which may stand several to a line. A number beside one is its weight."""
    words: list[str] = []
    for line in chain.from_iterable(entry_blocks(path, WORD_COLUMNS, MAX_WORD_LIST_CHARACTERS)):
        cells = re.split("[,;\t]", unicodedata.normalize("NFC", line))
        first, *others = (cell.strip().strip(_QUOTES).strip() for cell in cells)
        words += filter(None, [first, *(cell for cell in others if not cell.replace(".", "").isdecimal())])
    return words
