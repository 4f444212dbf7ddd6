"""The keys under which the ledger's index holds a URL, however a person types it."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from core.hashing import hash_strings

KEY_LIMIT = 1 << 63
MAX_SITE_LENGTH = 253  # DNS's limit
_PARTS = (
    r"(?is)^\s*(?:[a-z][a-z0-9+.-]*://)?(?:[^/?#@]*@)?(?:www\.)?"
    r"(?P<site>\[[^\]/]*\]|[^/?#:]*)(?P<rest>[^#]*)"
)


def url_keys(urls: pa.StringArray) -> pa.Table:
    """`site` is the host without www, `key` its hash, and `page` the hash of the rest.

    Scheme, fragment, a final slash and the host's letter case make no difference.
    """
    parts = pc.extract_regex(urls, _PARTS)
    sites = pc.utf8_slice_codeunits(pc.utf8_lower(parts.field("site")), 0, MAX_SITE_LENGTH)
    rest = pc.utf8_rtrim(parts.field("rest"), "/ ")
    return pa.table({"site": sites, "key": _hashes(sites), "page": _hashes(rest)})


def keys_of(url: str) -> tuple[str, int, int]:
    [row] = url_keys(pa.array([url])).to_pylist()
    return row["site"], row["key"], row["page"]


def _hashes(texts: pa.StringArray) -> np.ndarray:
    return (hash_strings(texts) >> np.uint64(1)).astype(np.int64)
