"""An evaluation's figures, as a table or as JSON. No torch here."""

import json
import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from training.inference.text import for_terminal

FORMAT_VERSION = 1


class Observation(NamedTuple):
    """A text's bits and bytes, or a question's credit and 1."""

    amount: float
    weight: int
    groups: Sequence[str]


@dataclass(frozen=True)
class Outcome:
    metrics: dict[str, list[Observation]]
    counts: dict[str, int]  # of what was read, and of what could not be scored in full


def results_of(outcome: Outcome, data: str, shots: int | None) -> list[dict[str, Any]]:
    results = []
    for metric, observations in outcome.metrics.items():
        members = defaultdict(list)
        for observation in observations:
            for group in observation.groups:
                members[one_line(group)].append(observation)
        groups = {group: estimate(members[group]) for group in sorted(members)}
        overall = estimate(observations)
        results.append(
            {"data": one_line(data), "metric": metric, **overall, "shots": shots, "groups": groups}
        )
    return results


def one_line(name: str) -> str:
    """Names come from a downloaded file, and go to a terminal and the model card."""
    return for_terminal(" ".join(name.split()))


def estimate(observations: Sequence[Observation]) -> dict[str, Any]:
    """A ratio of sums, with its standard error over texts or questions. One alone has none."""
    count, n = sum(seen.weight for seen in observations), len(observations)
    value = math.fsum(seen.amount for seen in observations) / count
    squares = math.fsum((seen.amount - value * seen.weight) ** 2 for seen in observations)
    error = math.sqrt(squares * n / (n - 1)) / count if n > 1 else None
    return {"value": value, "standard_error": error, "count": count}


def as_json(results: list[dict[str, Any]], counts: dict[str, int], window: int) -> str:
    shown = {"format_version": FORMAT_VERSION, "window": window, **counts, "results": results}
    return json.dumps(shown, indent=2)


def aligned(rows: list[list[str]]) -> list[str]:
    """Two columns of names, and three of figures."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join(map("{:{}{}}".format, row, "<<>>>", widths)) for row in rows]


def as_table(results: list[dict[str, Any]], counts: dict[str, int], window: int) -> str:
    rows = [["metric", "group", "value", "std. error", "bytes" if "texts" in counts else "questions"]]
    for result in results:
        for group, score in [("all", result), *result["groups"].items()]:
            error = "-" if score["standard_error"] is None else f"{score['standard_error']:.4f}"
            rows.append([result["metric"], group, f"{score['value']:.4f}", error, f"{score['count']:,}"])
    lines = aligned(rows)
    if counts.get("too_short"):
        lines.append(f"{counts['too_short']:,} of {counts['texts']:,} texts were too short to score.")
    if counts.get("cut"):
        lines.append(f"{counts['cut']:,} of {counts['questions']:,} prompts were cut to {window:,} tokens.")
    return "\n".join(lines)
