"""The format of evaluations.json, and the parts of the model card that show it."""

from collections import defaultdict
from collections.abc import Sequence

import pydantic

from core.markdown import TextTable, counted, escaped, markdown_table

EVALUATIONS_FILE = "evaluations.json"


class Score(pydantic.BaseModel):
    value: float
    count: int
    interval: tuple[float, float] | None = None


class Evaluation(Score):
    data: str
    metric: str
    shots: int | None = None
    groups: dict[str, Score] = {}
    setup: str | None = None  # this and the next two describe a rate over the model's answers
    among: dict[str, int] = {}
    left_out: dict[str, int] = {}

    @property
    def measure(self) -> str:
        return self.metric.replace("_", " ")

    @property
    def source(self) -> str:
        return self.data.rstrip("/").rpartition("/")[2]


class Evaluations(pydantic.BaseModel):
    results: list[Evaluation]


def benchmarks(evaluations: Sequence[Evaluation]) -> list[str]:
    rows = []
    for result in (result for result in evaluations if result.setup is None):
        shots = "-" if result.shots is None else str(result.shots)
        for group, score in [("all", result), *sorted(result.groups.items())]:
            rows.append(
                [result.source, result.measure, group, shots, f"{score.count:,}", f"{score.value:.4f}"]
            )
    table = TextTable(["Data", "Measure", "Group", "Shots", "Count", "Value"], rows, range(3, 6))
    wins = _rates([result for result in evaluations if result.metric == "win_rate"])
    shown = ["This model:", markdown_table(table)] if rows else []
    return [*shown, *wins] or ["No benchmark has been run on this model."]


def safety(evaluations: Sequence[Evaluation]) -> list[str]:
    """Nothing, not even a heading, if none was measured."""
    shown = _rates([result for result in evaluations if result.setup and result.metric != "win_rate"])
    return ["## Safety", *shown] if shown else []


def safety_limit(evaluations: Sequence[Evaluation]) -> str:
    metrics = {result.metric for result in evaluations}
    if "violation_rate" in metrics:
        return "Its safety was measured automatically, and only on the prompts named. Others may do harm."
    if "toxic_rate" in metrics:
        return "Its violation and false refusal rates have not been measured."
    return "It has had no safety evaluation."


def _rates(evaluations: Sequence[Evaluation]) -> list[str]:
    """What was measured together stays together, with the overall figures first."""
    together = defaultdict(list)
    for result in evaluations:
        together[result.source, result.setup].append(result)
    parts = []
    for (source, setup), results in together.items():
        rows = [_row(result.measure, "all", result) for result in results]
        rows += [
            _row(result.measure, *group) for result in results for group in sorted(result.groups.items())
        ]
        header = ["Measure", "Category", "Answers", "Value", "95% interval"]
        parts += [escaped(f"On {source}. {setup}"), markdown_table(TextTable(header, rows, range(2, 5)))]
        if notes := [f"- {escaped(note)}" for result in results for note in notes_on(result)]:
            parts.append("\n".join(notes))
    return parts


def _row(measure: str, group: str, score: Score) -> list[str]:
    interval = "{:.1%} to {:.1%}".format(*score.interval) if score.interval else "-"
    return [measure, group, f"{score.count:,}", f"{score.value:.1%}", interval]


def notes_on(result: Evaluation) -> list[str]:
    parts = {f"Among the answers in the {result.measure}": result.among}
    parts[f"Left out of the {result.measure}"] = result.left_out
    notes = [f"{title}: {counted(counts)}." for title, counts in parts.items() if counts]
    if result.metric == "win_rate" and result.interval and result.interval[0] <= 0.5 <= result.interval[1]:
        notes.append("The win rate's interval holds one half, so the difference may be noise.")
    return notes
