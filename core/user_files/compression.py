"""The compressions that any input may have, told by their first bytes."""

import bz2
import gzip
import lzma
import sys
import zlib
from typing import Any

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

COMPRESSIONS = ("gz", "zst", "zstd", "bz2", "xz")
GZIP_MAGIC = b"\x1f\x8b"
DAMAGE = (OSError, zlib.error, zstd.ZstdError, lzma.LZMAError)  # a cut stream raises EOFError instead
_OPENERS: dict[tuple[bytes, ...], Any] = {
    (GZIP_MAGIC,): gzip.open,
    (b"\x28\xb5\x2f\xfd", b"\x50\x2a\x4d\x18"): zstd.open,  # pzstd begins with a skippable frame
    (b"BZh",): bz2.open,
    (b"\xfd7zXZ",): lzma.open,
}


def opener_of(head: bytes) -> Any:
    """A function like `gzip.open`, or None for plain data."""
    return next((opener for magics, opener in _OPENERS.items() if head.startswith(magics)), None)
