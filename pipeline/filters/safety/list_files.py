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
from core.user_files.tables import find_header, records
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

    Of a table, the column with one of these names, or else all cells of a row with tabs between them.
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
    def places(cells: list[str]) -> list[int]:
        if _NO_HEADER.search("\t".join(cells)):
            return []
        return [place for place, cell in enumerate(cells) if plain_key(cell).removesuffix("s") in columns]

    first = next(texts, "")
    start, header, delimiter = find_header(first, places)
    above = first.split("\n", start)[: max(start - 1, 0)]
    leads = places(header)[:1] == [0] and not any(_COMMENT.sub("", line).strip() for line in above)
    if not leads and not (is_table and len(header) > 1):
        start, header = 0, []  # one more entry, such as the word "term"
    texts = chain(["\n" * start + "".join(first.split("\n", start)[start:])], texts)
    if len(header) == 1 or not (header or is_table):
        yield from (text.split("\n") for text in texts)
        return
    if not header:
        found = re.search("[,;\t]", re.sub(r'"[^"]*"|(?m:^#.*)', "", first))
        delimiter = found[0] if found else ","
    chosen, rows = places(header), records(chain.from_iterable(map(io.StringIO, texts)), delimiter)
    entries = (
        "\t".join(" ".join(cell.split()) for n, cell in enumerate(cells) if n in chosen or not chosen)
        for _, cells in rows
        if not _COMMENT.match(cells[0])
    )
    while block := list(islice(entries, _BLOCK_ROWS)):
        yield block


def words_in(path: Path) -> list[str]:
    """Entries of a word list, which may stand several to a line. A number beside one is its weight."""
    words: list[str] = []
    for line in chain.from_iterable(entry_blocks(path, WORD_COLUMNS, MAX_WORD_LIST_CHARACTERS)):
        cells = re.split("[,;\t]", unicodedata.normalize("NFC", line))
        first, *others = (cell.strip().strip(_QUOTES).strip() for cell in cells)
        words += filter(None, [first, *(cell for cell in others if not cell.replace(".", "").isdecimal())])
    return words
