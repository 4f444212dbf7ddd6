"""Read the pages of a WARC file and the texts of a WET file."""

import base64
import hashlib
import io
import re
from collections.abc import Iterator

from warcio.statusandheaders import StatusAndHeaders, StatusAndHeadersParser

from core.user_files.compression import GZIP_MAGIC
from pipeline.sources import streams
from pipeline.sources.formats import bodies
from pipeline.sources.formats.gzip_members import inflate_members
from pipeline.sources.formats.warc_frames import HEADER_BYTES, Frame, Frames
from pipeline.sources.records import PDF_TYPE, ROBOTS_PATH, TDMREP_PATH, Record
from pipeline.sources.settings import ReadSettings
from pipeline.sources.uris import is_http

WANTED = {b"response", b"conversion", b"resource"}
HTML_TYPES = {"text/html", "application/xhtml+xml"}
PDF_TYPES = {PDF_TYPE, "application/x-pdf"}
OLD_CUT_BYTES = 1 << 20  # until 2019, Common Crawl could cut a body here and not say so
SITE_FILE_BYTES = 500 << 10  # what RFC 9309 asks a parser to read
_SITE_FILE = re.compile(rf"(?i:https?)://[^/?#]+(?:{re.escape(ROBOTS_PATH)}|{re.escape(TDMREP_PATH)})")
_HTML_START = re.compile(rb"(?:\xef\xbb\xbf)?\s*<(?:!doctype|html|head|body|\?xml)", re.IGNORECASE)
_HTML_TAG = re.compile(rb"<(?:!doctype\s+html|html|head|body|title|div|p|h1)[\s>]", re.IGNORECASE)
_TARGET = re.compile(rb"\nwarc-target-uri:[ \t]*<?([!-;=?-~]+)>?\r?\n", re.IGNORECASE)
_PARSER = StatusAndHeadersParser([], verify=False)


def read_warc(chunks: Iterator[bytes], name: str, settings: ReadSettings) -> Iterator[Record]:
    head, chunks = streams.peek(chunks)
    # The name decides only where damage has hit the very first bytes.
    gzipped = head.startswith(GZIP_MAGIC) or (
        name.lower().endswith(".gz") and b"WARC/" not in head and not streams.is_compressed(head)
    )
    events = inflate_members(chunks) if gzipped else streams.decompressed(chunks, name)
    check_digests = settings.check_digests and not gzipped and not streams.is_compressed(head)
    for frame in Frames(events, name, WANTED, settings.max_bytes + HEADER_BYTES):
        if frame.kind is None:
            target = _TARGET.search(frame.header)
            url = target[1].decode() if target else None
            yield Record(frame.offset, frame.length, url, reason="damaged_record")
        elif frame.kind in WANTED and (record := _record(frame, settings, check_digests)):
            yield record


def _record(frame: Frame, settings: ReadSettings, check_digest: bool) -> Record | None:
    headers = _PARSER.parse(io.BytesIO(frame.header))
    url = _unbracketed(headers.get_header("WARC-Target-URI"))
    if frame.kind == b"resource" and url and not is_http(url):
        return None  # a crawler's own logs and arguments
    record = Record(
        frame.offset,
        frame.length,
        url,
        bodies.utc_date(headers.get_header("WARC-Date")),
        headers.get_header("WARC-Record-ID"),
    )
    whole = len(frame.block) == frame.length
    if check_digest and whole and not _digest_holds(headers.get_header("WARC-Block-Digest", ""), frame.block):
        return _dropped(record, "damaged_record")
    if frame.kind == b"conversion":
        if _is_truncated(headers) and not settings.keep_truncated:
            return _dropped(record, "truncated")
        return _conversion(record, frame, settings.max_bytes)
    if not url:
        return _dropped(record, "damaged_record")
    return _page(record, frame, headers, settings)


def _conversion(record: Record, frame: Frame, max_bytes: int) -> Record:
    if frame.length > max_bytes:
        return _dropped(record, "too_large")
    if bodies.is_binary(frame.block):
        return _dropped(record, "binary")
    return bodies.with_text(record, frame.block.decode("utf-8-sig", "replace"), max_bytes)


def _page(record: Record, frame: Frame, headers: StatusAndHeaders, settings: ReadSettings) -> Record:
    http, start = None, 0
    if frame.kind == b"response":
        if frame.block[:5].upper() != b"HTTP/":
            if not is_http(record.url or ""):
                return _dropped(record, "not_html")  # such as a dns: look-up
            return _dropped(record, "damaged_record" if frame.length else "empty")
        stream = io.BytesIO(frame.block[:HEADER_BYTES])
        http, start = _PARSER.parse(stream), stream.tell()
        if start == HEADER_BYTES:
            return _dropped(record, "too_large")
    record.content_type = (http or headers).get_header("Content-Type")
    record.size = frame.length - start
    is_site_file = _SITE_FILE.fullmatch(record.url or "")
    if http and http.get_statuscode() not in ("200", "203"):
        record.site_file = b"" if is_site_file and http.get_statuscode() in ("404", "410") else None
        return _dropped(record, "http_status")
    if is_site_file:
        record.site_file = _site_file(frame.block[start:], http, _is_truncated(headers))
        if record.site_file is not None:
            return _dropped(record, "not_html")
    if http:
        record.robots_header, record.tdm_header = (
            _every(http, "x-robots-tag"),
            _every(http, "tdm-reservation"),
        )
    return _with_body(record, frame, headers, http, settings)


def _with_body(
    record: Record,
    frame: Frame,
    headers: StatusAndHeaders,
    http: StatusAndHeaders | None,
    settings: ReadSettings,
) -> Record:
    start = frame.length - record.size
    stated = headers.get_header("WARC-Identified-Payload-Type") or record.content_type or ""
    media_type = re.split("[;, ]", stated.lower(), maxsplit=1)[0]
    # Servers send PDF files under many types, and only newer crawls say what a payload really is.
    is_pdf = settings.pdf and (media_type in PDF_TYPES or frame.block.startswith(b"%PDF-", start))
    if media_type and media_type not in HTML_TYPES and not is_pdf:
        return _dropped(record, "not_html")
    if len(frame.block) < frame.length:
        return _dropped(record, "too_large")

    body = _payload(frame.block[start:], http, settings.max_bytes) if http else frame.block
    is_cut = _is_truncated(headers) or len(body or b"") == OLD_CUT_BYTES
    if is_cut and (is_pdf or not settings.keep_truncated):  # a PDF file is read from its end
        return _dropped(record, "truncated")
    if body is None:
        return _dropped(record, "bad_encoding")
    if is_pdf and not _HTML_START.match(body):
        return bodies.with_pdf(record, body, settings.max_bytes)
    if not media_type and not _HTML_TAG.search(body, 0, bodies.SNIFF_BYTES):
        return _dropped(record, "not_html")
    if record.content_type == PDF_TYPE:  # wrongly, and it would send the page to the PDF reader
        record.content_type = None
    return bodies.with_html(record, body, settings.max_bytes)


def _site_file(stored: bytes, http: StatusAndHeaders | None, is_cut: bool) -> bytes | None:
    """None for an error page. The body tells, since many servers call every file text/html."""
    body = _payload(stored, http, SITE_FILE_BYTES) if http else stored
    if body is None or _HTML_START.match(body):
        return None
    if is_cut or len(body) > SITE_FILE_BYTES:  # half a rule would bar more than the whole
        return body[: body.rfind(b"\n", 0, SITE_FILE_BYTES) + 1]
    return body


def _is_truncated(headers: StatusAndHeaders) -> bool:
    return headers.get_header("WARC-Truncated") is not None


def _every(http: StatusAndHeaders, name: str) -> str | None:
    return ",".join(value for key, value in http.headers if key.lower() == name) or None


def _payload(body: bytes, http: StatusAndHeaders, max_bytes: int) -> bytes | None:
    if body.startswith(b"\r\n") and http.get_header("Content-Length") == str(len(body) - 2):
        body = body[2:]  # CC-MAIN-2018-34 has a blank line too many
    if "chunked" in http.get_header("Transfer-Encoding", "").lower():
        body = bodies.unchunked(body)
    encodings = http.get_header("Content-Encoding")
    return bodies.content_decoded(body, encodings, max_bytes + 1) if encodings else body


def _digest_holds(stated: str, block: bytes) -> bool:
    algorithm, _, value = stated.partition(":")
    algorithm = algorithm.lower().replace("-", "")
    if algorithm not in ("sha1", "sha256", "sha512", "md5"):
        return True
    digest = hashlib.new(algorithm, block, usedforsecurity=False).digest()
    spellings = (base64.b32encode, base64.b16encode, base64.b64encode, base64.urlsafe_b64encode)
    return value.upper().rstrip("=") in (spell(digest).decode().upper().rstrip("=") for spell in spellings)


def _unbracketed(uri: str | None) -> str | None:
    return uri[1:-1] if uri and uri.startswith("<") and uri.endswith(">") else uri


def _dropped(record: Record, reason: str) -> Record:
    record.reason = reason
    return record
