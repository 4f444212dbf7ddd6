"""What another threshold would have kept, from the run's histograms."""

import math
from dataclasses import dataclass

import numpy as np

from core.formats import insights
from core.formats.insights import DROPPED_ANYWAY, DROPPED_HERE, DROPPED_LATER, KEPT
from dashboard.catalog import NotFoundError
from dashboard.curation_run import CurationRun
from dashboard.queries import Row, rows
from dashboard.views.pages import with_excerpts
from dashboard.views.yields import tokens_per_byte

FATES = (KEPT, DROPPED_LATER, DROPPED_HERE, DROPPED_ANYWAY)
NEIGHBOURS_SHOWN = 3
ENOUGH_TO_JUDGE_BY = 50  # documents
MOST_BARS = 60
SHARE_CHARTED = 0.995
AS_IT_RAN = math.nan


@dataclass(frozen=True)
class Histogram:
    rule: Row
    bins: np.ndarray  # rising
    documents: dict[str, np.ndarray]  # by fate
    text_bytes: dict[str, np.ndarray]

    @classmethod
    def load(cls, run: CurationRun, rule: Row) -> "Histogram":
        query, values = "FROM histograms WHERE setting = $setting", {"setting": rule["setting"]}
        found = rows(query, values, histograms=run.ledger.table("histograms"))
        bins, places = np.unique([row["bin"] for row in found], return_inverse=True)
        documents, text_bytes = ({fate: np.zeros(len(bins), np.int64) for fate in FATES} for _ in range(2))
        for row, place in zip(found, places, strict=True):
            documents[row["fate"]][place] = row["documents"]
            text_bytes[row["fate"]][place] = row["text_bytes"] or 0
        return cls(rule, bins, documents, text_bytes)

    @property
    def drops_low(self) -> bool:
        return self.rule["drops_if"].startswith("<")

    def passing(self, bins: np.ndarray, threshold: float | None) -> np.ndarray:
        if threshold is None:
            return np.ones(len(bins), bool)
        return bins >= threshold if self.drops_low else bins <= threshold

    def survival(self, otherwise: float) -> float:
        """The share that later stages kept of the documents that only just passed."""
        order = slice(None, None, 1 if self.drops_low else -1)
        kept = self.documents[KEPT][order].cumsum()
        passed = kept + self.documents[DROPPED_LATER][order].cumsum()
        if not passed.any():
            return otherwise
        last = min(int(np.searchsorted(passed, ENOUGH_TO_JUDGE_BY)), len(passed) - 1)
        return float(kept[last] / passed[last])


def what_if(run: CurationRun, setting: str | None, threshold: float | None = AS_IT_RAN) -> Row:
    """A threshold of None turns the rule off. Any other moves to the nearest that the histogram can tell."""
    dropped = {(stage.name, r.name): r.dropped for stage in run.report.stages for r in stage.reasons}
    rules = [r | {"dropped": dropped[r["stage"], r["reason"]]} for r in run.ledger.table("rules").to_pylist()]
    if not rules:
        raise NotFoundError("no stage of this run has a threshold.")
    named = [rule for rule in rules if setting in (None, rule["setting"])]
    if not named:
        raise NotFoundError(f"this run has no threshold named '{setting}'.")
    rule = max(named, key=lambda rule: rule["dropped"])
    grid = _allowed(rule)
    if threshold is not None:
        threshold = (
            rule["threshold"]
            if math.isnan(threshold)
            else float(grid[np.abs(grid - np.clip(threshold, grid[0], grid[-1])).argmin()])
        )

    histogram = Histogram.load(run, rule)
    edges = _bar_edges(histogram, grid, threshold)
    # A low rule's bin lies above its number, but nothing lies above the setting's highest.
    starts_at_the_end = histogram.drops_low and edges[-1] != rule["highest"]
    shown = histogram.bins < edges[-1] if starts_at_the_end else histogram.bins <= edges[-1]
    value = "null" if threshold is None else np.format_float_positional(threshold, trim="-")
    return {
        "rules": rules,
        "rule": rule,
        "threshold": threshold,
        "set": f"--set {rule['setting']}={value}",
        "choices": grid[(grid >= edges[0]) & (grid <= edges[-1])].tolist(),
        "bars": _bars(histogram, edges, shown),
        "beyond_bars": int(sum(own[~shown].sum() for own in histogram.documents.values())),
        "finished": run.report.finished,
        "outcome": _outcome(run, histogram, threshold),
        **_neighbours(run, histogram, threshold),
    }


def _allowed(rule: Row) -> np.ndarray:
    grid = insights.thresholds(rule["threshold"], rule["whole_numbers"])
    lowest, highest = (rule[end] for end in ("lowest", "highest"))
    return grid[
        (grid >= (-np.inf if lowest is None else lowest)) & (grid <= (np.inf if highest is None else highest))
    ]


def _outcome(run: CurationRun, histogram: Histogram, threshold: float | None) -> Row:
    rule, documents, text_bytes = histogram.rule, histogram.documents, histogram.text_bytes
    stage = next(stage for stage in run.report.stages if stage.name == rule["stage"])
    passes = histogram.passing(histogram.bins, threshold)
    lost, lost_later = (int(documents[fate][~passes].sum()) for fate in (KEPT, DROPPED_LATER))
    let_through = int(documents[DROPPED_HERE][passes].sum())
    survival = histogram.survival(run.report.documents / stage.kept if stage.kept else 1.0)
    change = round(let_through * survival) - lost
    changed_bytes = text_bytes[DROPPED_HERE][passes].sum() * survival - text_bytes[KEPT][~passes].sum()
    looser = passes.sum() > histogram.passing(histogram.bins, rule["threshold"]).sum()
    exact = rule["looser_is_exact" if looser else "stricter_is_exact"] or not (
        let_through or lost or lost_later
    )
    return {
        "records": run.report.records,
        "documents_now": run.report.documents,
        "documents": run.report.documents + change,
        "exact": exact,
        "stage_exact": exact or rule["stage_is_exact"],
        "stage_kept_now": stage.kept,
        "stage_kept": stage.kept + let_through - lost - lost_later,
        "survival": survival if let_through else None,
        "tokens_change": round(changed_bytes * tokens_per_byte(run.ledger.table("funnel"))),
    }


def _neighbours(run: CurationRun, histogram: Histogram, threshold: float | None) -> Row:
    """The nearest first, on each side."""
    query = "SELECT id, value, bin FROM neighbours WHERE setting = $setting ORDER BY value, draw"
    found = rows(query, {"setting": histogram.rule["setting"]}, neighbours=run.ledger.table("neighbours"))
    found = found if histogram.drops_low else found[::-1]  # from the worst to the best
    failing = int((~histogram.passing(np.array([row.pop("bin") for row in found]), threshold)).sum())
    worse, better = found[:failing][::-1][:NEIGHBOURS_SHOWN], found[failing:][:NEIGHBOURS_SHOWN]
    documents = with_excerpts(run, worse + better)
    return {"failing": documents[: len(worse)], "passing": documents[len(worse) :]}


def _bar_edges(histogram: Histogram, grid: np.ndarray, chosen: float | None) -> np.ndarray:
    """Even bars that split no bin, over the bulk of the documents and near the threshold."""
    counts, threshold = np.cumsum(sum(histogram.documents.values())), histogram.rule["threshold"] or 0
    end = histogram.bins[np.searchsorted(counts, SHARE_CHARTED * counts[-1])] if len(histogram.bins) else 0
    if threshold > 0:
        end = min(max(end, 1.5 * threshold), 10 * threshold) if threshold < 10 * end or not end else end
    if chosen is not None and chosen != threshold and chosen > 1.05 * end:
        end = 1.2 * chosen
    whole = histogram.rule["whole_numbers"]
    end = min(max(end * 1.05, 5 if whole else 0.02), grid[-1])
    finest = max(10 ** (math.ceil(math.log10(end)) - 2), 1 if whole else 0.001)
    width = next(finest * times for times in (1, 2, 5) if end / (finest * times) <= MOST_BARS)
    first = 0 if histogram.drops_low or histogram.rule["drops_if"] == ">=" else -1  # a bar for exactly 0
    last = math.ceil(round(end / width, 6)) + (histogram.drops_low and whole)
    return np.round(np.arange(first, last + 1) * width, 9)


def _bars(histogram: Histogram, edges: np.ndarray, shown: np.ndarray) -> list[Row]:
    places = (
        np.searchsorted(edges, histogram.bins[shown], side="right" if histogram.drops_low else "left") - 1
    )
    places = places.clip(0, len(edges) - 2)
    counts = {
        fate: np.bincount(places, own[shown], len(edges) - 1) for fate, own in histogram.documents.items()
    }
    return [
        {"from": float(edges[n]), "to": float(edges[n + 1]), **{fate: int(counts[fate][n]) for fate in FATES}}
        for n in range(len(edges) - 1)
    ]
