"""CPU time of text extraction for a page of a PDF file."""

import argparse
import gzip
import time
from pathlib import Path

import pypdfium2

from pipeline.extraction.pdf.text import pdf_text


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="+", type=Path, help="sound PDF files, which may be gzipped")
    paths = parser.parse_args().files
    files = [(gzip.decompress if path.suffix == ".gz" else bytes)(path.read_bytes()) for path in paths]
    pages = sum(len(pypdfium2.PdfDocument(data)) for data in files)
    started = time.process_time()
    characters = sum(len(pdf_text(data)) for data in files)
    cost = 1000 * (time.process_time() - started) / pages
    print(f"{cost:.1f} ms a page; {len(files)} files, {pages} pages, {characters:,} characters")


if __name__ == "__main__":
    main()
