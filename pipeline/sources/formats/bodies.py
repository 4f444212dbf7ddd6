"""Turn a stored body or text into a record's `html` or `text`, or name the reason against it."""

import io
import re
import zlib
from datetime import UTC, date, datetime

from warcio.bufferedreaders import ChunkedDataReader

from pipeline.sources.records import PDF_TYPE, Record

SNIFF_BYTES = 2048
MAX_CONTROL_SHARE = 0.04  # compressed data has 10% such bytes, and a page at most a stray few
_NOT_CONTROL = bytes([*b"\t\n\f\r\x1b", *range(32, 256)])
_BINARY_MAGICS = (b"%PDF-", b"\x89PNG", b"\xff\xd8\xff", b"GIF87a", b"GIF89a", b"PK\x03\x04", b"\x1f\x8b")
_MARKUP = re.compile(rb"(?:\xef\xbb\xbf)?\s*<[!?a-zA-Z][-a-zA-Z0-9]")
_CHUNK_SIZE = re.compile(rb"[0-9a-fA-F]{1,16}[ \t]*(?:;[^\r\n]*)?\r\n")
_SURROGATE = re.compile("[\ud800-\udfff]")


def with_html(record: Record, body: bytes, max_bytes: int) -> Record:
    record.size = len(body)
    if len(body) > max_bytes:
        record.reason = "too_large"
    elif not body or body.isspace():
        record.reason = "empty"
    elif is_binary(body, record.content_type):
        record.reason = "binary"
    else:
        record.html = body
    return record


def with_pdf(record: Record, body: bytes, max_bytes: int) -> Record:
    record.size, record.content_type = len(body), PDF_TYPE
    if len(body) > max_bytes:
        record.reason = "too_large"
    else:
        record.html = body
    return record


def with_text(record: Record, text: str, max_bytes: int) -> Record:
    if "\r" in text:
        text = text.replace("\r\n", "\n").replace("\r", "\n")
    try:
        record.size = len(text.encode())
    except UnicodeEncodeError:
        text = without_surrogates(text)
        record.size = len(text.encode())
    if record.size > max_bytes:
        record.reason = "too_large"
    elif not text or text.isspace():
        record.reason = "empty"
    else:
        record.text = text
    return record


def without_surrogates(text: str) -> str:
    return _SURROGATE.sub("\ufffd", text)


def utc_date(value: object) -> datetime | None:
    """From a timestamp, a date or ISO 8601 text. Without a zone it is taken as UTC."""
    if not isinstance(value, str | date):
        return None
    try:
        moment = datetime.fromisoformat(str(value).strip().replace("/", "-"))
        return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)
    except (ValueError, OverflowError):
        return None


def is_binary(body: bytes, content_type: str | None = None) -> bool:
    head = body[:SNIFF_BYTES]
    if head.startswith(_BINARY_MAGICS):
        return True
    if head.startswith((b"\xff\xfe", b"\xfe\xff")) or "utf-16" in (content_type or "").lower():
        return False
    return len(head.translate(None, _NOT_CONTROL)) > max(MAX_CONTROL_SHARE * len(head), 3)


def unchunked(body: bytes) -> bytes:
    """Older Common Crawl files keep the header on a body that is no longer chunked."""
    return ChunkedDataReader(io.BytesIO(body)).read() if _CHUNK_SIZE.match(body) else body


def content_decoded(body: bytes, encodings: str, limit: int) -> bytes | None:
    """At most `limit` bytes of the body under its Content-Encoding; None if that is broken."""
    for encoding in reversed(encodings.lower().replace(" ", "").split(",")[:4]):
        if _MARKUP.match(body) or len(body) >= limit:
            break  # older Common Crawl files keep this header too
        try:
            body = _decoded(body, encoding, limit)
        except (zlib.error, OSError):
            return None if is_binary(body) else body
    return body


def _decoded(body: bytes, encoding: str, limit: int) -> bytes:
    if encoding in ("br", "zstd"):
        import pyarrow as pa

        codec = "brotli" if encoding == "br" else encoding
        return pa.CompressedInputStream(pa.BufferReader(body), codec).read(limit)
    if encoding not in ("gzip", "x-gzip", "deflate"):
        return body  # servers also write "identity", "none" or a charset here
    # Some servers that say "deflate" leave out zlib's header.
    bare = encoding == "deflate" and not body.startswith((b"\x78", b"\x1f\x8b"))
    inflater = zlib.decompressobj(-zlib.MAX_WBITS if bare else 32 + zlib.MAX_WBITS)
    decoded = inflater.decompress(body, limit)
    if not inflater.eof and len(decoded) < limit:
        raise zlib.error("the body is cut")
    return decoded
