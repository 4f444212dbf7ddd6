"""Stable 64-bit hashes of whole columns."""

import numpy as np
import pyarrow as pa
import xxhash


def hash_strings(column: pa.Array | pa.ChunkedArray) -> np.ndarray:
    values = column.cast(pa.binary()).to_pylist()
    return np.fromiter((xxhash.xxh3_64_intdigest(value) for value in values), np.uint64, len(values))


def scramble(values: np.ndarray, salt: int | np.ndarray) -> np.ndarray:
    """Another well-spread hash for each salt: the output function of SplitMix64."""
    mixed = values + (np.atleast_1d(salt).astype(np.uint64) + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
    mixed = (mixed ^ mixed >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
    mixed = (mixed ^ mixed >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
    return mixed ^ mixed >> np.uint64(31)
