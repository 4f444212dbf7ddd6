"""Inflate a WARC file member by member, and find the next member after damage."""

import zlib
from collections.abc import Iterator
from dataclasses import dataclass

from zlib_ng import zlib_ng

GZIP = 16 + zlib.MAX_WBITS
MEMBER_MAGIC = b"\x1f\x8b\x08"
FEED_BYTES = 1 << 16
FIRST_FEED_BYTES = 1 << 10  # most members are this small, and what is fed beyond one's end is copied
PIECE_BYTES = 1 << 20
# Inflating damaged data can run on into the next members before it fails, so this much is kept.
REWIND_BYTES = 2 << 20
PROBE_BYTES = 4096


@dataclass(frozen=True, slots=True)
class Start:
    """A member begins, and the one before it has passed its CRC."""

    offset: int


@dataclass(frozen=True, slots=True)
class Gap:
    """The member that began last is bad. `size` stored bytes are lost."""

    offset: int
    size: int
    cut: bool  # the file ends inside it
    head: bytes  # its first inflated bytes, if they can be had


class _Stored:
    """A window on the compressed file, addressed by file offset."""

    def __init__(self, chunks: Iterator[bytes]) -> None:
        self._chunks, self._window, self.first = chunks, bytearray(), 0

    def at(self, offset: int, count: int) -> bytearray:
        while self.first + len(self._window) < offset + count:
            if (chunk := next(self._chunks, None)) is None:
                break
            self._window += chunk
        return self._window[offset - self.first : offset - self.first + count]

    def forget_before(self, offset: int) -> None:
        if offset > self.first:
            del self._window[: offset - self.first]
            self.first = offset


def inflate_members(chunks: Iterator[bytes]) -> Iterator[Start | bytes | Gap]:
    stored, position = _Stored(chunks), 0
    while stored.at(position, 1):
        start = position
        stored.forget_before(start)
        yield Start(start)
        inflater, ran_out = zlib_ng.decompressobj(GZIP), False
        try:
            while not inflater.eof and not ran_out:
                data = stored.at(position, FIRST_FEED_BYTES if position == start else FEED_BYTES)
                piece = inflater.decompress(data, PIECE_BYTES)
                position += len(data) - len(inflater.unused_data or inflater.unconsumed_tail)
                ran_out = not data and not piece and not inflater.eof
                stored.forget_before(position - REWIND_BYTES)
                yield piece
        except zlib_ng.error:  # type: ignore[misc]  # its stub declares an instance
            pass
        if inflater.eof:
            continue

        head = _head(stored, start) if stored.first == start else b""
        padding = stored.first == start and not stored.at(start, 2).strip(b"\0\r\n")
        position, found, blank = _next_member(stored, max(start + 1, stored.first))
        if padding and blank and not found:
            return
        # A download into a file of the full size leaves zeros, where a whole member has its length.
        cut = not found and (ran_out or not any(stored.at(max(position - 4, stored.first), 4)))
        yield Gap(start, position - start, cut, head)


def _next_member(stored: _Stored, position: int) -> tuple[int, bool, bool]:
    """The offset reached, whether a record's member begins there, and whether only blanks came before."""
    blank = True
    while data := stored.at(position, FEED_BYTES + len(MEMBER_MAGIC) - 1):
        index = data.find(MEMBER_MAGIC)
        while index >= 0:
            if _head(stored, position + index, 5) == b"WARC/":
                return position + index, True, False
            index = data.find(MEMBER_MAGIC, index + 1)
        blank = blank and not data.strip(b"\0\r\n")
        stored.forget_before(position - 4)
        position += min(len(data), FEED_BYTES)
    return position, False, blank


def _head(stored: _Stored, offset: int, count: int = 1024) -> bytes:
    """As much of a member's first `count` bytes as inflates."""
    inflater, head = zlib.decompressobj(GZIP), b""
    data = bytes(stored.at(offset, PROBE_BYTES))
    try:
        while len(head) < count and (piece := inflater.decompress(data, min(count, 64))):
            head, data = head + piece, inflater.unconsumed_tail
    except zlib.error:
        pass
    return head
