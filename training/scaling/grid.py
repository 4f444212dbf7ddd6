"""The runs of an IsoFLOP sweep: for each budget, models of several sizes on the tokens that it buys."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from core.errors import UsageError
from training.config.settings import PretrainSettings
from training.model.shape import Shape
from training.scaling.parametric import FEWEST_VALUES, too_little
from training.scaling.runs import FLOPS_PER_PARAMETER_TOKEN

RUNG = 1.6  # the least factor between two sizes, and between two budgets
FEWEST_STEPS = 20  # so whole steps miss a budget by 2.5% at most
MOST_SIZES, MOST_HEADS = 20, 256


@dataclass(frozen=True)
class Point:
    budget: float
    parameters: int  # that a token uses
    tokens: int
    settings: PretrainSettings

    @property
    def name(self) -> str:
        return f"{self.budget:.3g}-{self.parameters}".replace("+", "")


def make_grid(
    base: PretrainSettings, vocab_size: int, budgets: Sequence[float], sizes: int, tokens_per_parameter: float
) -> list[Point]:
    """Each budget's sizes lie around the one that it trains on `tokens_per_parameter`."""
    budgets = sorted(set(budgets))
    if len(budgets) < 2 or any(after < RUNG * before for before, after in itertools.pairwise(budgets)):
        raise UsageError(
            f"the sweep is too small to fit: it takes two budgets or more, each {RUNG} times the last or "
            "more. Give such as --flops 1e17 3e17 1e18."
        )
    if not FEWEST_VALUES <= sizes <= MOST_SIZES:
        raise UsageError(f"--sizes takes {FEWEST_VALUES} to {MOST_SIZES}, as a parabola needs three points.")
    assert base.model
    ladder = _ladder(base.model.fitting(vocab_size))
    logs, points = np.log([float(shape.active_parameters) for shape in ladder]), []
    for budget in budgets:
        centre = math.log(budget / FLOPS_PER_PARAMETER_TOKEN / tokens_per_parameter) / 2
        nearest = np.sort(np.argsort(np.abs(logs - centre), kind="stable")[:sizes])
        points += [_point(base, ladder[rung], budget) for rung in nearest]
    if cause := too_little(*np.array([(point.parameters, point.tokens) for point in points], float).T):
        raise UsageError(f"the sweep is too small to fit: {cause}. Add budgets, or raise --sizes.")
    return points


def _ladder(model: Shape) -> list[Shape]:
    """It depends on the preset alone, so a sweep with more budgets or sizes reuses the runs it has."""
    rungs = [_scaled(model, 1)]
    for heads in range(2, MOST_HEADS + 1):
        if (shape := _scaled(model, heads)).active_parameters >= RUNG * rungs[-1].active_parameters:
            rungs.append(shape)
    return rungs


def _scaled(model: Shape, heads: int) -> Shape:
    """With the model's size of a head, and as near its other proportions as whole numbers allow."""
    scale, unit, experts = heads / model.heads, model.width // model.heads, model.experts

    def wide(width: int) -> int:
        return max(1, round(width * scale / 8)) * 8

    sharing = min(
        (n for n in range(1, heads + 1) if not heads % n), key=lambda n: abs(n - model.kv_heads * scale)
    )
    layers = max(round(model.layers * scale), 1 + (experts.dense_layers if experts else 0))
    changes = {
        "layers": layers,
        "width": heads * unit,
        "ffn_width": wide(model.ffn_width),
        "heads": heads,
        "kv_heads": sharing,
        "experts": experts and experts.model_copy(update={"ffn_width": wide(experts.ffn_width)}),
    }
    return model.model_copy(update=changes)


def _point(base: PretrainSettings, shape: Shape, budget: float) -> Point:
    assert base.model
    step = max(1, base.batch_tokens // base.sequence_length) * base.sequence_length
    steps = round(budget / (FLOPS_PER_PARAMETER_TOKEN * shape.active_parameters * step))
    if steps < FEWEST_STEPS:
        raise UsageError(
            f"{budget:.3g} FLOPs give a model of {shape.active_parameters:,} parameters only {steps} steps "
            f"of {step:,} tokens, and a run takes {FEWEST_STEPS}. Raise --flops, or lower batch_tokens."
        )
    lr = base.lr * math.sqrt(base.model.width / shape.width)
    settings = base.model_copy(update={"model": shape, "steps": steps, "tokens": None, "lr": lr})
    return Point(budget, shape.active_parameters, steps * step, settings)
