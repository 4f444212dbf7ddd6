"""Read the words of each page of a PDF file, with their places. This alone imports pypdfium2."""

import math
import re
import sys
from contextlib import closing, suppress
from functools import partial

import numpy as np
import pypdfium2 as pdfium
from pypdfium2 import raw
from zlib_ng import zlib_ng

from pipeline.extraction.page import PageLimitError
from pipeline.extraction.pdf.lines import Block, Box, Row, blocks_of

MAX_PAGES = 2000
MAX_CHARACTERS, MAX_PAGE_CHARACTERS = 5_000_000, 200_000
MAX_INFLATED_BYTES = 64 << 20  # of all streams but images, which are never decoded
TAIL_BYTES = 4096  # some servers append a few lines of their own
MAX_UNMAPPED_SHARE = 0.1
MAY_COPY = 1 << 4  # among the permissions of an encrypted file
ANGLES_SAMPLED = 16

# PDFium marks a hyphen that ends a line with \x02, and then leaves out the line break.
_ROW = re.compile(r"[^\r\n\x02]+\x02?")
_WORD = re.compile(r"[^ \t\xa0]+")
_UNMAPPED = re.compile(r"[\x00\x01\x03-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\ue000-\uf8ff\ufffd-\uffff]")
_SYMBOL_BULLETS = re.compile(r"^[\uf0a7\uf0b7\uf0d8\uf0fc]$")  # as word processors write them
_DEFLATED = re.compile(rb"stream(?:\r\n?|\n)(?=[\x18\x28\x38\x48\x58\x68\x78])")
_IMAGE = re.compile(rb"/Subtype\s*/Image")
_CHUNK_BYTES = 1 << 12


def read_pages(data: bytes) -> list[list[Block]]:
    """Raises PageLimitError with the reason for a file that gives no text."""
    if b"%PDF-" not in data[:1024]:
        raise PageLimitError("pdf_damaged")
    if b"%%EOF" not in data.rstrip(b"\0")[-TAIL_BYTES:]:
        raise PageLimitError("pdf_truncated")  # PDFium might read its first pages as if they were all
    if _inflates_too_far(data):
        raise PageLimitError("pdf_too_large")
    # Not by PdfDocument, which gives a file without pages the last error of some earlier file.
    handle = raw.FPDF_LoadMemDocument64(data, len(data), None)
    if not handle:
        is_locked = raw.FPDF_GetLastError() in (raw.FPDF_ERR_PASSWORD, raw.FPDF_ERR_SECURITY)
        raise PageLimitError("pdf_encrypted" if is_locked else "pdf_damaged")
    with pdfium.PdfDocument(handle) as document:
        if not raw.FPDF_GetDocUserPermissions(document) & MAY_COPY:
            raise PageLimitError("pdf_encrypted")
        try:
            return _pages(document)
        except pdfium.PdfiumError:
            raise PageLimitError("pdf_damaged") from None


def _inflates_too_far(data: bytes) -> bool:
    """PDFium would hold such a stream whole, and cannot be stopped while it parses a page."""
    left, last = MAX_INFLATED_BYTES, 0
    for stream in _DEFLATED.finditer(data):
        is_image, last = _IMAGE.search(data, max(last, stream.start() - 512), stream.start()), stream.end()
        inflater, at = zlib_ng.decompressobj(), stream.end()
        with suppress(zlib_ng.error):  # type: ignore[arg-type]
            while not is_image and not inflater.eof and at < len(data) and left >= 0:
                chunk = data[at : (at := at + _CHUNK_BYTES)]
                left -= max(len(inflater.decompress(chunk)), len(chunk) - len(inflater.unused_data))
    return left < 0


def _pages(document: pdfium.PdfDocument) -> list[list[Block]]:
    if not 0 < len(document) <= MAX_PAGES:
        raise PageLimitError("pdf_too_large" if len(document) else "pdf_damaged")
    pages, characters, unmapped = [], 0, 0
    for number in range(len(document)):
        with closing(document[number]) as page, closing(page.get_textpage()) as text_page:
            characters += (count := text_page.count_chars())
            if characters > MAX_CHARACTERS or count > MAX_PAGE_CHARACTERS:
                raise PageLimitError("pdf_too_large")
            text = _text(text_page.raw, count)
            unmapped += len(_UNMAPPED.findall(text))
            pages.append(blocks_of(_rows(text_page.raw, text)))
    if unmapped > MAX_UNMAPPED_SHARE * characters:
        raise PageLimitError("pdf_unreadable")
    return pages


def _text(text_page: raw.FPDF_TEXTPAGE, count: int) -> str:
    """One character at a time, since the whole text that PDFium offers has other indices than the boxes."""
    codes = np.fromiter(map(partial(raw.FPDFText_GetUnicode, text_page), range(count)), "<u4", count)
    codes[codes > sys.maxunicode] = 0
    return codes.tobytes().decode("utf-32-le", "surrogatepass")


def _rows(text_page: raw.FPDF_TEXTPAGE, text: str) -> list[Row]:
    turns, place = _quarter_turns(text_page, text), raw.FS_RECTF()

    def box(word: re.Match) -> Box:
        raw.FPDFText_GetLooseCharBox(text_page, word.start(), place)
        left, right, bottom, top = place.left, place.right, place.bottom, place.top
        raw.FPDFText_GetLooseCharBox(text_page, word.end() - 1, place)
        left, right = min(left, place.left), max(right, place.right)
        bottom, top = min(bottom, place.bottom), max(top, place.top)
        for _ in range(turns):
            left, right, bottom, top = -top, -bottom, left, right
        return Box(_spelled(word[0]), left, right, bottom, top)

    rows = (map(box, _WORD.finditer(text, *row.span())) for row in _ROW.finditer(text))
    return [kept for row in rows if (kept := [word for word in row if word.text and word.is_finite])]


def _quarter_turns(text_page: raw.FPDF_TEXTPAGE, text: str) -> int:
    """Those that make most of the page's text upright."""
    sampled = [at for at in range(0, len(text), len(text) // ANGLES_SAMPLED + 1) if not text[at].isspace()]
    angles = np.nan_to_num([raw.FPDFText_GetCharAngle(text_page, at) for at in sampled])
    return int(np.bincount(np.round(angles / (math.pi / 2)).astype(int) % 4, minlength=1).argmax())


def _spelled(word: str) -> str:
    if word.isascii() and word.isprintable():
        return word
    word = word.encode("utf-16", "surrogatepass").decode("utf-16", "replace")  # joins the pairs
    return " ".join(_UNMAPPED.sub("", _SYMBOL_BULLETS.sub("•", word)).replace("\x02", "-").split())
