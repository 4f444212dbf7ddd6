"""Turn a user's file into text: UTF-8, or what its byte order mark says. No encoding is guessed."""

import io
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from w3lib.encoding import read_bom

from core.errors import UsageError
from core.user_files.compression import DAMAGE, opener_of

BLOCK_CHARACTERS = 1 << 20
MAX_LINE_CHARACTERS = 1 << 24
SAVE_AS_UTF8 = 'Save it as UTF-8, which Excel calls "CSV UTF-8".'
_STRAY_BYTE = re.compile("[\udc80-\udcff]")  # as `surrogateescape` keeps one
_NOT_TEXT = {
    (b"PK\x03\x04", b"\xd0\xcf\x11\xe0"): "a workbook, document or zip file. Export it as CSV or plain text",
    (b"{\\rtf",): "rich text. Save it as plain text",
    (b"PAR1\x15", b"ARROW1", b"\xff\xff\xff\xff"): "Parquet or Arrow, and not text. Save it as JSONL",
    (b"version https://git-lfs",): "only a pointer of Git LFS. Fetch the file with `git lfs pull`",
}


class BadFile(Exception):
    """Its message follows the name of the file, and ends in the way out."""


def decoded(stream: io.BufferedReader, errors: str = "surrogateescape") -> IO[str]:
    """Every line ends in \\n. A stray byte is kept, so that it costs only the row that has it."""
    head = stream.peek(32)
    for magics, kind in _NOT_TEXT.items():
        if head.startswith(magics):
            raise BadFile(f" is {kind}.")
    encoding, mark = read_bom(head)
    stream.read(len(mark or b""))
    return io.TextIOWrapper(stream, encoding or "utf-8", errors)


@contextmanager
def faults_named(name: str | Path) -> Iterator[None]:
    try:
        yield
    except BadFile as fault:
        raise UsageError(f"{name}{fault}") from None
    except (UnicodeError, EOFError, *DAMAGE) as error:
        if cause := getattr(error, "strerror", None):
            raise UsageError(f"{name} cannot be read ({cause}). Check the path.") from None
        raise UsageError(f"{name} is cut short or damaged ({error}). Copy or download it again.") from None


@contextmanager
def open_text(path: Path, errors: str = "surrogateescape") -> Iterator[IO[str]]:
    with faults_named(path), path.open("rb") as file:
        opener = opener_of(file.peek(8))
        with decoded(opener(file) if opener else file, errors) as stream:
            yield stream


def is_utf8(text: str) -> bool:
    return text.isascii() or not _STRAY_BYTE.search(text)


def is_text(text: str) -> bool:
    """A NUL at the start is a sign of binary data, or of UTF-16 without its mark."""
    return is_utf8(text) and "\0" not in text[:2]


def check_text(text: str, first_line: int = 1) -> str:
    if not is_text(text):
        line = next(n for n, line in enumerate(text.split("\n"), first_line) if not is_text(line))
        raise BadFile(f" is not UTF-8 text, in line {line:,}. {SAVE_AS_UTF8}")
    return text


def read_text(path: Path, max_characters: int, way_out: str, errors: str = "surrogateescape") -> str:
    """`way_out` is for a longer file."""
    with open_text(path, errors) as stream:
        return check_text("".join(blocks(stream, max_characters, way_out, max_line=max_characters)))


def blocks(
    stream: IO[str], max_characters: float, way_out: str, max_line: int = MAX_LINE_CHARACTERS
) -> Iterator[str]:
    """The text in pieces of whole lines."""
    characters = 0
    while block := stream.read(min(BLOCK_CHARACTERS, max_line)):
        begun = len(block) - block.rfind("\n") - 1
        rest = stream.readline(max_line + 1 - begun) if begun else ""
        if (characters := characters + len(block) + len(rest)) > max_characters:
            raise BadFile(f" holds over {max_characters:,} characters. {way_out}")
        if begun + len(rest.removesuffix("\n")) > max_line:
            raise BadFile(f" has a line of over {max_line:,} characters. Break it into shorter lines.")
        yield block + rest


def filled_lines(stream: IO[str]) -> Iterator[tuple[int, str]]:
    """Those that are not blank, each with its number."""
    number = 0
    for block in blocks(stream, float("inf"), ""):
        lines = check_text(block, number + 1).removesuffix("\n").split("\n")
        yield from ((n, line.lstrip("\ufeff")) for n, line in enumerate(lines, number + 1) if line.strip())
        number += len(lines)
