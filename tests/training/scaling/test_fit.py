import math

import numpy as np
import pytest

from core.errors import UsageError
from tests.training.scaling.laws import KNOWN, lawful, square
from training.scaling.isoflop import fit_isoflop
from training.scaling.parametric import Law, fit_law
from training.scaling.runs import Runs

SIZES = np.geomspace(1e7, 1e10, 8)


def test_a_known_law_is_found_again_in_spite_of_one_wild_run():
    assert fit_law(square()).model_dump() == pytest.approx(KNOWN, rel=1e-4)
    runs = lawful(SIZES[:, None], 100 * SIZES)
    runs.loss[20] *= 3
    assert fit_law(runs).model_dump() == pytest.approx(KNOWN, rel=0.02)


def test_the_best_size_is_that_of_a_search():
    sizes = np.geomspace(1e8, 1e12, 100_001)
    searched = sizes[lawful(sizes, 5.76e23 / 6 / sizes).loss.argmin()]
    assert Law(**KNOWN).best_parameters(5.76e23) == pytest.approx(searched, rel=1e-4)


@pytest.mark.parametrize(
    ("runs", "message"),
    [
        (square()[np.arange(0)], "there are 0"),
        (square()[np.array([0, 4, 8, 9, 10] * 3)], "6 different runs, and there are 5"),
        (lawful(SIZES[:2, None], SIZES), "3 different model sizes, and there are 2"),
        (lawful(SIZES, 1e9), "3 different token counts, and there are 1"),
        (lawful(SIZES, 20 * SIZES), "cannot be told apart"),
        (lawful(SIZES, 1e19 / SIZES), "cannot be told apart"),
        (Runs(square().parameters, square().tokens, np.full(12, 3.0)), "does not fall"),
        (Runs(square().parameters, square().tokens, 9 - square().loss), "does not fall"),
        (Runs(square().parameters, square().tokens, 2 + 50 / square().parameters ** 0.3), "of the tokens"),
    ],
)
def test_runs_that_settle_no_law_are_refused(runs, message):
    with pytest.raises(UsageError, match=message):
        fit_law(runs)


def valleys(offsets_by_budget):
    """With their lowest loss at Llama 3's 0.299 * FLOPs^0.537 tokens. An offset is in log tokens."""
    flops, offsets = np.array([(c, x) for c, own in offsets_by_budget.items() for x in own]).T
    tokens = 0.299 * flops**0.537 * np.exp(offsets)
    return Runs(flops / 6 / tokens, tokens, 50 - np.log(flops) + 0.1 * offsets**2)


def test_the_minima_give_llama_3s_law_and_an_unbracketed_budget_is_left_out():
    around = [-1, -0.3, 0.4, 1.5]
    runs = valleys({6e18: around, 1e20: [0.5, 1, 2], 3e20: [-2, -1, -0.5], 1e21: around, 1e22: [0, 1]})
    found = fit_isoflop(runs)
    assert (found.law.k, found.law.a) == pytest.approx((0.299, 0.537))
    assert found.law.best_tokens(3.8e25) == pytest.approx(16.3e12, rel=0.005)
    assert [budget.unused and budget.unused.split(": ")[1] for budget in found.budgets] == [
        None,
        "add larger models",
        "add smaller models",
        None,
    ]
    assert found.runs_in_no_budget == 2
    assert found.budgets[0].loss == pytest.approx(50 - math.log(6e18))


def test_one_valley_or_none_gives_no_law():
    assert "two budgets" in fit_isoflop(valleys({1e19: [-1, 0, 1]})).no_law
    runs = valleys({1e19: [-1, 0, 1], 1e20: [-1, 0, 1]})
    for losses in (99 - runs.loss, np.ones(6)):
        found = fit_isoflop(Runs(runs.parameters, runs.tokens, losses))
        assert not found.law and all("no valley" in budget.unused for budget in found.budgets)
