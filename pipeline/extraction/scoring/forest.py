"""Evaluate boosted trees without LightGBM, which only training needs."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from pipeline.extraction.compiled import kernel, kernel_part

DEPTH = 6  # even, and at least 4


@dataclass(frozen=True)
class Forest:
    """Full binary trees in heap order (the root is 1), so that a walk has no branches to mispredict."""

    features: np.ndarray  # (trees, 2 ** DEPTH)
    thresholds: np.ndarray  # a greater value goes right
    leaves: np.ndarray

    @classmethod
    def from_lightgbm(cls, booster: Any) -> Self:
        trees = [tree["tree_structure"] for tree in booster.dump_model()["tree_info"]]
        shape = (len(trees), 1 << DEPTH)
        forest = cls(
            np.zeros(shape, np.uint16), np.full(shape, np.inf, np.float32), np.zeros(shape, np.float32)
        )
        pending = [(number, 1, tree) for number, tree in enumerate(trees)]
        while pending:
            number, place, node = pending.pop()
            if "leaf_value" in node:
                leftmost = place << (DEPTH + 1 - place.bit_length())
                forest.leaves[number, leftmost - (1 << DEPTH)] = node["leaf_value"]
                continue
            threshold = np.float32(node["threshold"])
            if float(threshold) > node["threshold"]:
                threshold = np.nextafter(threshold, np.float32(-np.inf))
            forest.features[number, place], forest.thresholds[number, place] = (
                node["split_feature"],
                threshold,
            )
            pending += [(number, 2 * place, node["left_child"]), (number, 2 * place + 1, node["right_child"])]
        return forest

    def probabilities(self, rows: np.ndarray) -> np.ndarray:
        """`rows` is float32, of shape (blocks, features)."""
        sums, places = np.zeros(len(rows)), np.empty(32, np.uint64)
        _add_leaves(np.ascontiguousarray(rows), self.features, self.thresholds, self.leaves, places, sums)
        return 1 / (1 + np.exp(-sums))


@kernel_part
def _descend(row: np.ndarray, features: np.ndarray, thresholds: np.ndarray, place: np.uint64) -> np.uint64:
    """Two levels. Unsigned indices need no check for negative values."""
    place += place + np.uint64(row[features[place]] > thresholds[place])
    return place + place + np.uint64(row[features[place]] > thresholds[place])


@kernel
def _add_leaves(
    rows: np.ndarray,
    features: np.ndarray,
    thresholds: np.ndarray,
    leaves: np.ndarray,
    places: np.ndarray,
    sums: np.ndarray,
) -> None:
    """Rows go down a tree side by side, since each step of one walk has to wait for the step before."""
    for first in range(0, len(rows), 32):  # rows that fit the processor's nearest cache
        tile, tile_sums = rows[first : min(first + 32, len(rows))], sums[first:]
        for tree in range(len(leaves)):
            columns, limits = features[tree], thresholds[tree]
            for row in range(len(tile)):
                places[row] = _descend(tile[row], columns, limits, np.uint64(1))
            for _ in range(DEPTH // 2 - 2):
                for row in range(len(tile)):
                    places[row] = _descend(tile[row], columns, limits, places[row])
            for row in range(len(tile)):
                place = _descend(tile[row], columns, limits, places[row])
                tile_sums[row] += leaves[tree, place - np.uint64(1 << DEPTH)]
