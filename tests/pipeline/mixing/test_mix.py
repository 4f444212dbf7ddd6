import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from core.errors import RunError
from pipeline.mixing.mix import Sampler
from pipeline.mixing.settings import MixSettings, TokenizeSettings

KINDS = [("en", "general"), ("en", "math"), ("en", "code"), ("de", "code")]  # one for each built-in group


def index_of(lengths_by_group):
    rows = [
        (*kind, length) for kind, lengths in zip(KINDS, lengths_by_group, strict=True) for length in lengths
    ]
    hashes = np.random.default_rng(0).integers(0, 2**64, (2, len(rows)), np.uint64)
    language, domain, tokens = zip(*rows, strict=True)
    return pa.table(
        {
            "language": language,
            "domain": domain,
            "source_name": pa.nulls(len(rows), pa.string()),
            "tokens": tokens,
            "id_hash": hashes[0],
            "text_hash": hashes[1],
        }
    )


def tokens_used(index, **settings):
    sampler = Sampler(MixSettings(**settings), TokenizeSettings(validation_fraction=0))
    copies = sampler.copies(index, sampler.quotas(lambda: iter([index[:5], index[5:]])))
    used = np.bincount(sampler.groups(index), copies * index["tokens"].to_numpy(), len(sampler.names))
    return used.astype(int).tolist()


@pytest.mark.parametrize(
    ("documents", "settings", "expected"),
    [
        # General is used once, so the total is 1,000 tokens.
        ([50, 90, 90, 90], {}, [500, 250, 170, 80, 0]),
        ([50, 10, 90, 0], {}, [500, 100, 170, 0, 0]),
        ([50, 10, 90, 2], {"max_epochs": 2.5}, [500, 250, 170, 50, 0]),
        # Without general, math is the largest share present.
        ([0, 25, 90, 90], {}, [0, 250, 170, 80, 0]),
        ([900, 900, 900, 900], {"tokens": 2000}, [1000, 500, 340, 160, 0]),
        ([900, 25, 900, 900], {"strict": True}, [500, 250, 170, 80, 0]),
        ([900, 25, 900, 900], {"strict": True, "max_epochs": 2}, [1000, 500, 340, 160, 0]),
        ([30, 90, 90, 90], {"shares": {"general": 75, "code": 25}}, [300, 100, 0]),
        # A language's code is a group. `multilingual` and `web` take what the narrower ones leave.
        ([90, 90, 90, 20], {"shares": {"multilingual": 1, "de": 2, "math": 1}}, [100, 200, 0, 0]),
        ([10, 90, 10, 10], {"shares": {"web": 3, "math": 1}}, [100, 300, 0]),
        (
            [30, 9, 90, 90],
            {"shares": {"general": 3, "x": 1}, "groups": {"x": {"languages": ["DE"]}}},
            [100, 300, 0],
        ),
    ],
)
def test_tokens_used_by_group(documents, settings, expected):
    assert tokens_used(index_of([[10] * count for count in documents]), **settings) == expected


def test_a_mix_that_no_document_fits_is_refused():
    with pytest.raises(RunError, match="no kept document"):
        tokens_used(index_of([[10], [], [10], [10]]), shares={"math": 1})


def test_strict_names_a_group_that_is_absent():
    with pytest.raises(RunError, match=r"mix\.shares\.math=0"):
        tokens_used(index_of([[10], [], [10], [10]]), strict=True)


@given(
    st.lists(st.lists(st.integers(1, 500), min_size=1, max_size=40), min_size=4, max_size=4),
    st.integers(1, 9000),
)
def test_each_group_comes_within_half_a_document_of_its_share(lengths, budget):
    used = tokens_used(index_of(lengths), tokens=budget, max_epochs=3)
    for group, share, found in zip(lengths, (0.5, 0.25, 0.17, 0.08), used, strict=False):
        assert abs(found - min(budget * share, 3 * sum(group))) <= max(group) / 2 + 0.5


def test_the_cut_is_exact_where_many_documents_share_a_bin():
    assert tokens_used(index_of([[1] * 100_000, [], [], []]), tokens=2 * 31_337)[0] == 31_337


def test_a_romanised_language_has_a_share_of_its_own():
    sampler = Sampler(MixSettings(shares={"hi": 1, "hi-Latn": 1}), TokenizeSettings())
    unlabelled = dict.fromkeys(("domain", "source_name"), pa.nulls(3, pa.string()))
    assert sampler.groups(pa.table({"language": ["hi-Latn", "hi", "ta"], **unlabelled})).tolist() == [1, 0, 2]
