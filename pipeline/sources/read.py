"""Read any input file as records."""

from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import replace

from pipeline.sources.formats.rows import read_jsonl, read_parquet
from pipeline.sources.formats.warc import read_warc
from pipeline.sources.records import CutFileError, InputFile, Record
from pipeline.sources.settings import ReadSettings
from pipeline.sources.streams import stored_chunks, temporary_copy
from pipeline.sources.uris import is_local, shown
from pipeline.stage import Reason

__all__ = ["READ_REASONS", "ReadSettings", "downloaded", "read_records"]

READ_REASONS: Sequence[Reason] = (
    Reason("http_status", "the server answered with a redirect or an error"),
    Reason("not_html", "not a web page"),
    Reason("truncated", "the crawler stored only its beginning", setting="keep_truncated"),
    Reason("binary", "binary data labelled as a page or text"),
    Reason("empty", "nothing but white space"),
    Reason("too_large", "larger than the limit", "size", ">", "max_bytes"),
    Reason("bad_encoding", "the body's compression is broken"),
    Reason("damaged_record", "the file is damaged here"),
    Reason("bad_json", "the line is not a JSON object"),
    Reason("not_utf8", "the line or text is not UTF-8"),
    Reason("no_text_field", "the row has no text", setting="text_field"),
)


def read_records(file: InputFile, settings: ReadSettings) -> Iterator[Record]:
    """Stream one record for each page, text or row, in order and with rising offsets.

    A `RunError` names a file that is cut, unreachable or not of its format. It can come after
    records, which must then not be taken for the whole file.
    """
    name, uri = shown(file.uri), file.copy or file.uri
    if file.format in ("parquet", "documents"):
        share = min(1.0, file.head_bytes / file.size) if file.head_bytes and file.size else 1.0
        yield from read_parquet(uri, name, settings, share, labelled=file.format == "documents")
        return
    read = read_warc if file.format == "warc" else read_jsonl
    with closing(stored_chunks(uri, settings)) as chunks:
        if file.head_bytes is None:
            yield from read(chunks, name, settings)
        else:
            with suppress(CutFileError):
                yield from read(_head(chunks, file.head_bytes), name, settings)


@contextmanager
def downloaded(file: InputFile, settings: ReadSettings) -> Iterator[InputFile]:
    """The file with a local copy, so that its connection is free for another long before it is processed."""
    if is_local(file.copy or file.uri):
        yield file
        return
    with temporary_copy(file.uri, settings) as copy:
        yield replace(file, copy=copy.name)


def _head(chunks: Iterator[bytes], size: int) -> Iterator[bytes]:
    for chunk in chunks:
        yield chunk[:size]
        if (size := size - len(chunk)) <= 0:
            return
