import pytest
from hypothesis import given
from hypothesis import strategies as st

from core.user_files.bad_rows import BadRow
from training.data.conversations import parse_row


def ranked(kind, **row):
    return [(chat[-1].content, chat[-1].rank) for chat in parse_row(kind, {"prompt": "Q", **row})]


@pytest.mark.parametrize(
    "row",
    [
        {"ranked": ["a", "b", "c"]},
        {"Ranking": ["a", "b", "a ", "c"], "ranks": [0, 1, 5, 2]},
        {"answers": ["c", "a", "b"], "scores": [-1, 2.5, 0]},
        {"responses": ["b", "c", "a"], "ranks": [2, 3, 1]},
        {"answers": [{"answer": "c", "rank": 3}, {"answer": "a", "rank": 1}, {"answer": "b", "Rank": 2}]},
        {"completions": [{"response": text, "overall_score": -ord(text)} for text in "bca"]},
    ],
)
def test_layouts(row):
    assert ranked("reward", **row) == [("a", 0), ("b", 1), ("c", 2)]
    assert ranked("dpo", **row) == [("a", 0), ("c", 2)]


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ({"answers": ["a", "b"]}, "has no order"),
        ({"ranked": ["a"]}, "2 to 64"),
        ({"ranked": ["a"] * 65}, "2 to 64"),
        ({"ranked": ["a", " a"]}, "are the same"),
        ({"ranked": ["a", " "]}, "no text"),
        ({"answers": ["a", "b"], "scores": [1, 1.0]}, "tied"),
        ({"answers": ["a", "b"], "scores": [1]}, "a number as the score of each of its 2"),
        ({"answers": ["a", "b", "c"], "scores": [float("nan"), 2, 1]}, "a number as the score"),
        ({"answers": [{"text": "a", "score": 1}, {"text": "b"}]}, "a number as the score"),
    ],
)
def test_faults_are_named(row, cause):
    with pytest.raises(BadRow, match=cause):
        ranked("reward", **row)


KEYS = st.sampled_from(["ranked", "answers", "scores", "ranks", "text", "score", "rank"])
VALUES = st.recursive(
    st.none() | st.integers(0, 3) | st.text("ab ", max_size=2),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=3),
)


@given(st.dictionaries(KEYS, VALUES, max_size=3))
def test_any_row_is_refused_or_has_a_better_and_a_worse_answer(row):
    try:
        ranks = [rank for _, rank in ranked("reward", **row)]
    except BadRow:
        return
    assert ranks == sorted(ranks) and ranks[0] < ranks[-1]
