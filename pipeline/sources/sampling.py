"""A small sample of the inputs' bytes. Common Crawl sorts a file by URL, so its start would not do."""

import re
import zlib
from collections import defaultdict
from contextlib import closing, suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from core.errors import RunError
from pipeline.sources.download import describe
from pipeline.sources.records import InputFile
from pipeline.sources.settings import ReadSettings
from pipeline.sources.streams import stored_chunks
from pipeline.sources.uris import is_http

BYTES_SAMPLED, FEWEST_PICKS, MOST_PICKS = 16 << 20, 16, 200
LONGEST_RECORD = 5 << 20  # Common Crawl's limit
_RECORD_START = re.compile(rb"\x1f\x8b\x08|(?:\A|(?<=\r\n\r\n))WARC/1\.[01]\r\n")


def take_sample(
    files: list[InputFile], total: int, settings: ReadSettings, folder: Path
) -> list[tuple[InputFile, int]]:
    """Files to read, each with the input bytes that it covers. Stretches of WARC files go into `folder`."""
    usual = total // len(files)
    sized = [replace(file, size=usual if file.size is None else file.size) for file in files]
    sizes = [file.size or 0 for file in sized]
    if total <= BYTES_SAMPLED and len(files) <= MOST_PICKS:
        return list(zip(sized, sizes, strict=True))

    # At even steps through the bytes, so that a large file counts for its size.
    picks = min(MOST_PICKS, max(FEWEST_PICKS, BYTES_SAMPLED // max(usual, 1)))
    shares, length = (np.arange(picks) + 0.5) / picks, BYTES_SAMPLED // picks
    by_file = defaultdict(list)
    for share, number in zip(shares, np.searchsorted(np.cumsum(sizes), shares * sum(sizes)), strict=True):
        by_file[int(number)].append(share)

    sample = []
    for number, own in by_file.items():
        file, size, wanted = sized[number], sizes[number], length * len(own)
        if files[number].size is None and is_http(file.uri):  # a range past the end would only be retried
            with suppress(RunError):
                size = describe(file.uri, settings)[0] or size
        # A file's picks are spread over it, and lone picks take each depth in turn.
        starts = [int((size - wanted) * (n + own[n]) / len(own)) + n * length for n in range(len(own))]
        copy = folder / str(number)
        if size <= wanted:
            sample.append((file, size))
        elif file.format == "warc" and _save_stretches(file, starts, length, settings, copy):
            sample.append((replace(file, copy=str(copy), head_bytes=copy.stat().st_size), wanted))
        else:
            sample.append((replace(file, head_bytes=wanted), wanted))
    return sample


def _save_stretches(
    file: InputFile, starts: list[int], length: int, settings: ReadSettings, copy: Path
) -> bool:
    """False if the file cannot be entered midway, as one that is compressed as a whole."""
    with suppress(RunError), copy.open("wb") as stream:
        for start in starts:
            stream.write(_records_starting_in(file.uri, start, length, settings))
        return stream.tell() > 0
    return False


def _records_starting_in(uri: str, start: int, length: int, settings: ReadSettings) -> bytes:
    """Whole, so that neither long nor short records are favoured."""
    data, end = b"", None
    with closing(stored_chunks(uri, settings, start)) as chunks:
        for chunk in chunks:
            data += chunk
            if len(data) > length and (
                (end := _next_record(data, length)) or len(data) > length + LONGEST_RECORD
            ):
                break
    first = _next_record(data, 0)
    return b"" if first is None else data[first:end]


def _next_record(data: bytes, start: int) -> int | None:
    for found in _RECORD_START.finditer(data, start):
        head = data[found.start() : found.start() + 4096]
        with suppress(zlib.error):
            if head.startswith(b"WARC/") or zlib.decompressobj(wbits=31).decompress(head, 5) == b"WARC/":
                return found.start()
    return None
