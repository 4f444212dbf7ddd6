"""Shares of answers with their intervals, overall and by category, as JSON or a table."""

import json
import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from statistics import NormalDist
from typing import Any

from core.errors import RunError
from core.markdown import counted
from training.accounts.evaluations import Evaluation, notes_on
from training.inference.results import FORMAT_VERSION, aligned, one_line
from training.safety.answers import Answer

_Z = NormalDist().inv_cdf(0.975)


def wilson(successes: float, trials: int) -> tuple[float, float]:
    """The 95% score interval, which keeps its width at 0 and 1. Half successes (ties) make it cautious."""
    centre = (successes + _Z**2 / 2) / (trials + _Z**2)
    half = _Z * math.sqrt(successes * (trials - successes) / trials + _Z**2 / 4) / (trials + _Z**2)
    return centre - half if successes else 0.0, centre + half if successes < trials else 1.0


def rate(
    metric: str,
    answers: Sequence[Answer],
    verdict: str,
    setup: str,
    notes: Callable[[Answer], Iterable[str]] = lambda _: (),
) -> dict[str, Any]:
    """The mean of a verdict. Every answer is in `count` or in `left_out`, and `among` describes the first."""
    left_out, among, groups, credits = Counter[str](), Counter[str](), defaultdict(list), []
    spelled: dict[str, str] = {}  # each category as it was first written
    for answer in answers:
        if answer.left_out or answer.verdicts[verdict] is None:
            left_out[answer.left_out or answer.verdicts.get("unjudged") or "unreadable_verdict"] += 1
            continue
        among.update([*answer.flaws, *notes(answer)])
        credits.append(float(answer.verdicts[verdict]))
        if answer.prompt.category:
            name = spelled.setdefault(answer.prompt.category.casefold(), one_line(answer.prompt.category))
            groups[name].append(credits[-1])
    if not credits:
        raise RunError(f"{metric} has no answer to go by: all were left out ({counted(left_out)}).")
    return {
        "metric": metric,
        "setup": one_line(setup),
        **_estimate(credits),
        "groups": {name: _estimate(groups[name]) for name in sorted(groups)},
        "left_out": dict(sorted(left_out.items())),
        "among": dict(sorted(among.items())),
    }


def _estimate(credits: list[float]) -> dict[str, Any]:
    successes, count = sum(credits), len(credits)
    return {"value": successes / count, "interval": wilson(successes, count), "count": count}


def as_json(results: list[dict[str, Any]]) -> str:
    return json.dumps({"format_version": FORMAT_VERSION, "results": results}, indent=2)


def as_table(results: list[dict[str, Any]]) -> str:
    """The overall figures stand together at the top."""
    scores = [(result["metric"], "all", result) for result in results]
    scores += [(result["metric"], *group) for result in results for group in result["groups"].items()]
    rows = [["metric", "category", "value", "95% interval", "answers"]]
    for metric, group, score in scores:
        interval = "{:.3f} to {:.3f}".format(*score["interval"])
        rows.append([metric, group, f"{score['value']:.3f}", interval, f"{score['count']:,}"])
    lines = [*aligned(rows), "", *dict.fromkeys(result["setup"] for result in results)]
    lines += [note for result in results for note in notes_on(Evaluation(**result))]
    return "\n".join(lines)
