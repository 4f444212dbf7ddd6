import operator

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from core.formats.insights import strictest_passed, thresholds
from core.urls import keys_of

DROPS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
GRID = thresholds(0.12345, whole_numbers=False)
NEAR = GRID[(GRID > -2) & (GRID < 1e6)].tolist()


@given(
    st.lists(st.sampled_from(NEAR) | st.floats(-2, 1e6)),
    st.sampled_from(NEAR),
    st.sampled_from(list(DROPS)),
    st.sampled_from([np.float32, np.float64]),
)
def test_a_bin_tells_what_the_rule_would_do_at_any_threshold_of_the_grid(values, threshold, drops_if, dtype):
    values = np.array([*values, threshold], dtype)
    bins = strictest_passed(values, drops_if, GRID)
    passes = bins >= threshold if drops_if.startswith("<") else bins <= threshold
    assert passes.tolist() == (~DROPS[drops_if](values, threshold)).tolist()


@pytest.mark.parametrize(
    "typed", ["http://a.test/P?q=1", "WWW.A.test/P?q=1#top", " ftp://jo:pw@a.test/P?q=1/"]
)
def test_spellings_of_a_url_share_their_keys(typed):
    assert keys_of(typed) == keys_of("https://a.test/P?q=1")
    assert keys_of(typed)[0] == "a.test"
    assert keys_of(typed)[2] not in {keys_of(other)[2] for other in ("a.test/p?q=1", "a.test:81/P?q=1")}


@given(st.text())
def test_any_text_has_keys_and_its_site_finds_itself(text):
    site, key, _ = keys_of(text)
    assert len(site) <= 253 and keys_of(f"http://www.{site}/")[:2] == (site, key)
