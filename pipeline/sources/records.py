"""What the readers take and give."""

from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from core.errors import RunError

PDF_TYPE = "application/pdf"
ROBOTS_PATH, TDMREP_PATH = "/robots.txt", "/.well-known/tdmrep.json"


@dataclass(frozen=True, slots=True)
class InputFile:
    path: str  # logical and unique in a run: ids come from it, so it is the same on every mirror
    uri: str  # where to read it
    format: Literal["warc", "jsonl", "parquet", "documents"]  # WET is WARC; documents are a run's own
    size: int | None = None  # None where the listing does not say
    stamp: str | None = None  # changes when the content may have; None for Common Crawl's, which never do
    copy: str | None = None  # a local file that holds its bytes
    head_bytes: int | None = None  # read only about this much of it, as a sample
    source_name: str | None = None  # of the named source that it belongs to

    @property
    def identity(self) -> tuple:
        """With its path, all that decides its records."""
        return self.size, self.stamp, self.source_name


@dataclass(slots=True)
class Record:
    """One row of the ledger: a web page (`html`), a ready text, or the `reason` that it is neither."""

    offset: int  # the record's first byte in a WARC file, the line number in JSONL, the row in Parquet
    size: int = 0  # bytes of the page or text
    url: str | None = None
    date: datetime | None = None  # in UTC
    source_id: str | None = None  # WARC-Record-ID, or the row's own id
    content_type: str | None = None  # the HTTP header, for its charset; PDF_TYPE if `html` holds a PDF file
    robots_header: str | None = None  # every X-Robots-Tag, joined by commas
    tdm_header: str | None = None  # every tdm-reservation, likewise
    html: bytes | None = None
    site_file: bytes | None = None  # a robots.txt or tdmrep.json; empty if the server has none
    text: str | None = None
    reason: str | None = None
    language: str | None = None  # these four only from a run's documents
    domain: str | None = None
    line_kinds: str | None = None
    source_name: str | None = None


class CutFileError(RunError):
    """The file ends inside a record. Raised after every whole record has been given."""


class UnreachableError(RunError):
    """The file could not be opened, or its download could not be finished."""


class BlockedError(UnreachableError):
    """The server refuses this client (403), so asking for other files would only prolong it."""


class MissingError(UnreachableError):
    """There is no such file (404)."""
