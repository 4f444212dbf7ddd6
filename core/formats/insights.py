"""The format of insights/: small tables, made during the run, that stand in for the ledger."""

import functools

import numpy as np

INSIGHTS = "insights"

# How a document that a rule has measured fared.
KEPT, DROPPED_LATER, DROPPED_HERE, DROPPED_ANYWAY = "kept", "later", "here", "anyway"


def table_path(name: str) -> str:
    return f"{INSIGHTS}/{name}.parquet"


@functools.cache
def _round_numbers() -> np.ndarray:
    """Two significant digits, in steps of at least 0.001."""
    positive = [float(f"{digits}e{power}") for power in range(-3, 11) for digits in range(100)]
    return np.unique([*positive, *(-number for number in positive)]) + 0.0  # the sum makes -0 plain 0


def thresholds(current: float | None, whole_numbers: bool) -> np.ndarray:
    """The values of a setting at which its histogram can tell exactly what passes."""
    grid = _round_numbers()
    grid = grid[grid == np.rint(grid)] if whole_numbers else grid
    return grid if current is None else np.union1d(grid, [current])


def strictest_passed(values: np.ndarray, drops_if: str, grid: np.ndarray) -> np.ndarray:
    """Each value's bin: the strictest threshold of `grid` that it passes."""
    edges = grid.astype(values.dtype) if values.dtype.kind == "f" else grid  # as the stage compares them
    above = np.searchsorted(edges, values, side="right" if drops_if in ("<", ">=") else "left")
    return grid.take(above - drops_if.startswith("<"), mode="clip")
