import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import roc_auc_score

from classifiers.learning.report import auc, auc_within, length_bands


@given(st.lists(st.tuples(st.booleans(), st.integers(0, 5)), min_size=1))
def test_auc_is_scikit_learns_with_ties_too(rows):
    positive, scores = (np.array(column) for column in zip(*rows, strict=True))

    expected = pytest.approx(roc_auc_score(positive, scores)) if len(set(positive)) == 2 else None
    assert auc(positive, scores) == expected


def test_only_pairs_of_one_band_count_within_bands():
    """Under 500 characters one pair is won, and from 500 one of two: 2 of 3. Overall, 3 of 6."""
    positive = np.array([True, False, True, False, False])
    scores, lengths = np.array([0.2, 0.1, 0.8, 0.7, 0.9]), np.array([10, 499, 500, 600, 999])

    assert auc_within(positive, scores, length_bands(lengths)) == pytest.approx(2 / 3)
    assert auc(positive, scores) == pytest.approx(3 / 6)
