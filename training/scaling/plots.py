"""One picture of a fit: the budgets' parabolas, the best tokens, and the law against the runs."""

from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from upath import UPath

from core import extras, storage
from core.errors import UsageError
from training.scaling.fit import Fit
from training.scaling.isoflop import by_budget, parabola
from training.scaling.runs import FLOPS_PER_PARAMETER_TOKEN, Runs

if TYPE_CHECKING:
    from matplotlib.axes import Axes

SUFFIXES = (".png", ".svg", ".pdf")
MOST_IN_LEGEND = 12


def check_plot(path: Path) -> None:
    if path.suffix.lower() not in SUFFIXES or path.is_dir():
        raise UsageError(
            f"the name of {path} does not tell a picture's format. End it in {', '.join(SUFFIXES)}."
        )
    storage.check_no_file_in_the_way(UPath(path.parent), str(path.parent))
    extras.require("plots", "a plot")


def plot(fit: Fit, runs: Runs, path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(15, 4.6), layout="constrained")
    for draw, axes in zip((_parabolas, _best_tokens, _predicted), figure.subplots(1, 3), strict=True):
        draw(axes, fit, runs)
    with storage.create(UPath(path)) as stream:
        figure.savefig(stream, format=path.suffix.lower()[1:])


def _parabolas(axes: "Axes", fit: Fit, runs: Runs) -> None:
    from matplotlib import colormaps

    budgets = fit.isoflop.budgets
    axes.scatter(runs.tokens, runs.loss, s=8, color="lightgray")
    colours = colormaps["viridis"](np.linspace(0, 0.9, len(budgets)))
    for budget, members, colour in zip(budgets, by_budget(runs), colours, strict=True):
        logs, losses = parabola(members).linspace()
        label = f"{budget.flops:.1e}{', not used' if budget.unused else ''}"
        axes.plot(np.exp(logs), losses, ":" if budget.unused else "-", color=colour, label=label)
        axes.scatter(members.tokens, members.loss, s=14, color=colour)
        if budget.tokens and budget.loss:
            axes.scatter(budget.tokens, budget.loss, marker="D", color="crimson", zorder=3)
    if 0 < len(budgets) <= MOST_IN_LEGEND:
        axes.legend(title="FLOPs", fontsize="small")
    axes.set(xscale="log", xlabel="tokens", ylabel="loss", title="IsoFLOP curves")


def _best_tokens(axes: "Axes", fit: Fit, runs: Runs) -> None:
    flops = np.geomspace(*fit.flops)
    axes.scatter(runs.flops, runs.tokens, s=8, color="lightgray", label="runs")
    best = [each / (FLOPS_PER_PARAMETER_TOKEN * fit.best_parameters(each)) for each in flops]
    axes.plot(flops, best, label="parametric law")
    if law := fit.isoflop.law:
        axes.plot(flops, [law.best_tokens(each) for each in flops], color="crimson", label="IsoFLOP law")
    for budget in fit.isoflop.budgets:
        if budget.tokens:
            axes.scatter(budget.flops, budget.tokens, marker="D", color="crimson", zorder=3)
    axes.legend(fontsize="small")
    axes.set(xscale="log", yscale="log", xlabel="FLOPs", ylabel="tokens", title="Best tokens for a budget")


def _predicted(axes: "Axes", fit: Fit, runs: Runs) -> None:
    ends = [runs.loss.min(), runs.loss.max()]
    axes.plot(ends, ends, color="gray")
    axes.scatter(fit.loss(runs.parameters, runs.tokens), runs.loss, s=14, zorder=3)
    law = f"{fit.E:.3g} + {fit.A:.3g} / N^{fit.alpha:.3f} + {fit.B:.3g} / D^{fit.beta:.3f}"
    axes.set(xlabel=law, ylabel="measured loss", title="Parametric law")
