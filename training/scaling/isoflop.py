"""Llama 3's law: a parabola for each budget, and a power law through the minima (arXiv 2407.21783, 3.2.1)."""

import math
from collections.abc import Iterator

import numpy as np
import pydantic

from training.scaling.parametric import FEWEST_VALUES, distinct
from training.scaling.runs import FLOPS_PER_PARAMETER_TOKEN, Runs

BUDGET_WIDTH = math.log(1.15)  # runs whose FLOPs lie within this factor share a budget
NARROWEST = math.log(1.5)  # of a budget's sizes, and of the budgets under a law


class Budget(pydantic.BaseModel):
    flops: float
    runs: int
    parameters: float | None = None  # this and the next two are at the parabola's minimum
    tokens: float | None = None
    loss: float | None = None
    unused: str | None = None  # why it has no minimum


class PowerLaw(pydantic.BaseModel):
    """The best number of tokens is k * FLOPs^a."""

    k: float = pydantic.Field(gt=0, allow_inf_nan=False)
    a: float = pydantic.Field(gt=0, lt=1)

    def best_tokens(self, flops: float) -> float:
        return min(max(self.k * flops**self.a, 1), flops / FLOPS_PER_PARAMETER_TOKEN)


class IsoFlop(pydantic.BaseModel):
    budgets: list[Budget]
    runs_in_no_budget: int
    law: PowerLaw | None = None
    no_law: str | None = None  # why


def fit_isoflop(runs: Runs) -> IsoFlop:
    budgets = [_budget(members) for members in by_budget(runs)]
    found = IsoFlop(budgets=budgets, runs_in_no_budget=len(runs) - sum(budget.runs for budget in budgets))
    minima = np.log([(budget.flops, budget.tokens) for budget in budgets if budget.tokens]).reshape(-1, 2)
    if len(minima) < 2 or np.ptp(minima[:, 0]) < NARROWEST - BUDGET_WIDTH:
        found.no_law = "it takes two budgets, well apart, whose minimum is bracketed"
        return found
    a, log_k = np.polyfit(minima[:, 0], minima[:, 1], 1)
    if 0 < a < 1:
        found.law = PowerLaw(k=math.exp(log_k), a=a)
    else:
        found.no_law = f"the best size and tokens do not both grow with the budget (exponent {a:.2f})"
    return found


def by_budget(runs: Runs) -> list[Runs]:
    return sorted(_budgets(runs[np.argsort(runs.flops, kind="stable")]), key=lambda own: own.flops[0])


def parabola(members: Runs) -> np.polynomial.Polynomial:
    """Of the loss against log tokens."""
    return np.polynomial.Polynomial.fit(np.log(members.tokens), members.loss, 2)


def _budgets(left: Runs) -> Iterator[Runs]:
    """The fullest window of FLOPs first, so that a stray run does not cut a budget in two."""
    while len(left):
        logs = np.log(left.flops)
        stops = np.searchsorted(logs, logs + BUDGET_WIDTH, "right")
        first = int(np.argmax(stops - np.arange(len(left))))
        inside = (np.arange(len(left)) >= first) & (np.arange(len(left)) < stops[first])
        members, left = left[inside], left[~inside]
        log_tokens = np.log(members.tokens)
        if distinct(log_tokens) >= FEWEST_VALUES and np.ptp(log_tokens) >= NARROWEST:
            yield members


def _budget(members: Runs) -> Budget:
    budget = Budget(flops=np.exp(np.log(members.flops).mean()), runs=len(members))
    curve, logs = parabola(members), np.log(members.tokens)
    slope_of_largest, slope_of_smallest = curve.deriv()(np.array([logs.min(), logs.max()]))
    lowest = logs[members.loss.argmin()]
    if slope_of_smallest - slope_of_largest <= 1e-9 * members.loss.max():
        budget.unused = "its losses form no valley"
    elif slope_of_largest >= 0 or lowest == logs.min():
        budget.unused = "its minimum is not bracketed: add larger models"
    elif slope_of_smallest <= 0 or lowest == logs.max():
        budget.unused = "its minimum is not bracketed: add smaller models"
    else:
        [vertex] = curve.deriv().roots()
        budget.tokens, budget.loss = math.exp(vertex), float(curve(vertex))
        budget.parameters = budget.flops / (FLOPS_PER_PARAMETER_TOKEN * budget.tokens)
    return budget
