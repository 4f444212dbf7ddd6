import math

import numpy as np
import pyarrow as pa
import pytest

from pipeline.dedup import neighbours

WIDTH = 96


def unit(vectors):
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


def planted(pairs, cosine):
    """Vector n + pairs has this cosine with vector n."""
    first, other = (unit(own) for own in np.random.default_rng(0).normal(size=(2, pairs, WIDTH)))
    across = unit(other - first * (first * other).sum(axis=1, keepdims=True))
    return np.concatenate([first, cosine * first + math.sqrt(1 - cosine**2) * across]).astype(np.float32)


def matches(vectors, salts=None, batch_rows=1000):
    salts = np.zeros(len(vectors), np.uint64) if salts is None else salts
    keys = pa.table(neighbours.hyperplane_keys(vectors, salts, np.arange(len(vectors))))
    ordered = keys.sort_by([(name, "ascending") for name in ("key", "rank", "doc")]).to_batches(batch_rows)
    rows = (row for batch in neighbours.nearest_earlier(ordered) for row in batch.to_pylist())
    return {(row["doc"], row["twin"]): row["similarity"] for row in rows}


@pytest.mark.parametrize("cosine", [0.8, 0.9, 0.95])
def test_pairs_are_found_at_the_rate_of_random_hyperplanes(cosine):
    found = matches(planted(500, cosine))
    cosines = [found[n + 500, n] for n in range(500) if (n + 500, n) in found]
    expected = 1 - (1 - (1 - math.acos(cosine) / math.pi) ** 10) ** 16
    assert len(cosines) / 500 == pytest.approx(expected, abs=3 * math.sqrt(expected * (1 - expected) / 500))
    assert cosines == pytest.approx([cosine] * len(cosines), abs=0.004)


def test_vectors_with_other_salts_never_meet():
    found = matches(planted(50, 1.0), np.arange(100, dtype=np.uint64) // 50)
    assert all(doc // 50 == twin // 50 for doc, twin in found)


def test_a_huge_bucket_costs_linear_time_and_leaves_one_copy_wherever_batches_end(monkeypatch):
    monkeypatch.setattr(neighbours, "BLOCK", 8)
    sizes, compare = [], neighbours._compare
    monkeypatch.setattr(
        neighbours, "_compare", lambda docs, rest: sizes.append(len(docs)) or compare(docs, rest)
    )
    copies = np.repeat(planted(1, 1.0)[:1], 100, axis=0)
    found = matches(copies)
    assert ({doc for doc, _ in found}, max(sizes)) == (set(range(1, 100)), 16)
    assert matches(copies, batch_rows=7) == found
