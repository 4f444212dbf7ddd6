"""One PDF file's bytes in, its text out."""

from pipeline.extraction.page import PageLimitError
from pipeline.extraction.pdf.order import columns_of, without_running_lines
from pipeline.extraction.pdf.paragraphs import text_of
from pipeline.extraction.pdf.words import read_pages


def pdf_text(data: bytes) -> str:
    """Raises PageLimitError with the reason for a file that gives none."""
    pages = without_running_lines(read_pages(data))
    if not any(pages):
        raise PageLimitError("pdf_no_text")
    return text_of(column for page in pages for column in columns_of(page))
