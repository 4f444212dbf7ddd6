"""Connected components of near-duplicates, in arrays on disk that are paged in as needed."""

import os
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
from numba import njit

SCAN_DOCUMENTS = 1 << 20


@njit(inline="always")
def _root(gaps: np.ndarray, doc: int) -> int:
    while gaps[doc]:
        gaps[doc] += gaps[doc - gaps[doc]]  # halve the path
        doc -= gaps[doc]
    return doc


@njit(cache=True, nogil=True)
def _link(gaps: np.ndarray, followers: np.ndarray, docs: np.ndarray, twins: np.ndarray) -> None:
    for edge in range(len(docs)):
        one, other = _root(gaps, docs[edge]), _root(gaps, twins[edge])
        if one != other:
            first, last = min(one, other), max(one, other)
            gaps[last] = last - first
            followers[first] += followers[last] + 1


@njit(cache=True, nogil=True)
def _roots(gaps: np.ndarray, docs: np.ndarray) -> np.ndarray:
    return np.array([_root(gaps, doc) for doc in docs], np.int64)


def _zeros_on_disk(path: Path, kind: type, count: int) -> np.ndarray:
    with path.open("w+b") as file:
        if hasattr(os, "posix_fallocate"):  # or a full disk would end the process at some later write
            os.posix_fallocate(file.fileno(), 0, count * np.dtype(kind).itemsize)
        return np.asarray(np.memmap(file, kind, "w+", shape=count))


def cluster(edges: Iterator[pa.RecordBatch], documents: int) -> Iterator[pa.RecordBatch]:
    """Each linked document's cluster size and `twin`: the cluster's first document, null for that one."""
    with tempfile.TemporaryDirectory(prefix="crawlmill-") as folder:
        # A parent is stored as the distance back to it, so a file of zeros means "no links".
        gaps = _zeros_on_disk(Path(folder, "gaps"), np.int64, documents + 1)
        followers = _zeros_on_disk(Path(folder, "followers"), np.uint32, documents + 1)
        for batch in edges:
            _link(gaps, followers, batch["doc"].to_numpy(), batch["twin"].to_numpy())
        for start in range(0, documents, SCAN_DOCUMENTS):
            span = slice(start, start + SCAN_DOCUMENTS)
            docs = start + np.flatnonzero(gaps[span] | followers[span])
            roots = _roots(gaps, docs)
            sizes = followers[roots].astype(np.int64) + 1
            yield pa.record_batch({"doc": docs, "twin": pa.array(roots, mask=roots == docs), "size": sizes})
