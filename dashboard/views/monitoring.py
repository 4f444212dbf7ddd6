"""Yield across snapshots, and two runs side by side."""

from collections.abc import Sequence
from typing import Any

from core.formats.monitor import Alarm, History, drift_alarms, yields
from core.formats.report import Report
from dashboard.curation_run import CurationRun
from dashboard.queries import Row


def alarms_by_run(runs: Sequence[CurationRun]) -> dict[str, list[Alarm]]:
    """Those in each report, and drift from the runs here that it did not know of when it ended."""
    finished = [History(run.name, run.report) for run in runs if run.is_finished]
    found = {}
    for own in finished:
        known = {alarm.stage for alarm in own.report.alarms if alarm.kind == "drift"}
        drifts = drift_alarms(own, finished if own.report.monitor.history is None else ())
        found[own.name] = [*own.report.alarms, *(alarm for alarm in drifts if alarm.stage not in known)]
    return found


def across_snapshots(runs: Sequence[CurationRun]) -> Row:
    alarms = alarms_by_run(runs)
    finished = [run for run in runs if run.is_finished]
    finished.sort(key=lambda run: (run.report.snapshot or "~", str(run.report.finished), run.name))
    return {
        "runs": [
            {
                "name": run.name,
                **run.report.model_dump(include={"snapshot", "recipe", "records"}),
                "yields": {stage: _share(*counts) for stage, counts in yields(run.report).items()},
                "bands": run.report.monitor.bands,
                "alarms": [alarm.model_dump() for alarm in alarms[run.name]],
            }
            for run in finished
        ]
    }


def compare(a: CurationRun, b: CurationRun) -> Row:
    """Each figure is a pair: a's and b's. It is null for a run that has no such stage."""
    reports = a.report, b.report
    counts = [yields(report) for report in reports]
    drops = [{(s.name, r.name): r.dropped for s in report.stages for r in s.reasons} for report in reports]
    stages = []
    for name in _merged_order(list(counts[0]), list(counts[1])):
        reasons = dict.fromkeys(
            key for own in drops for key, count in own.items() if key[0] == name and count
        )
        stages.append(
            {
                "name": name,
                "in": [own[name][1] if name in own else None for own in counts],
                "kept": [own[name][0] if name in own else None for own in counts],
                "share": [_share(*own[name]) if name in own else None for own in counts],
                "reasons": [{"name": key[1], "dropped": [own.get(key) for own in drops]} for key in reasons],
            }
        )
    return {"runs": [a.name, b.name], "stages": stages, "differences": _differences(*reports)}


def _share(kept: int, entered: int) -> float | None:
    return kept / entered if entered else None


def _merged_order(first: list[str], second: list[str]) -> list[str]:
    merged = list(first)
    for position, name in enumerate(second):
        if name not in merged:
            merged.insert(merged.index(second[position - 1]) + 1 if position else 0, name)
    return merged


def _differences(a: Report, b: Report) -> list[Row]:
    shared = a.settings.keys() & b.settings.keys()
    one, other = _described(a, shared), _described(b, shared)
    found = [
        {"setting": stage, "values": ["runs" if stage in r.settings else "does not run" for r in (a, b)]}
        for stage in _merged_order(list(a.settings), list(b.settings))
        if stage not in shared
    ]
    keys = [key for key in one | other if one.get(key) != other.get(key)]
    return found + [{"setting": key, "values": [one.get(key), other.get(key)]} for key in keys]


def _described(report: Report, stages: set[str]) -> dict[str, Any]:
    """All that decides what these stages do."""
    described: dict[str, Any] = {"order of stages": [name for name in report.settings if name in stages]}
    for stage in report.stages:
        if stage.name in stages:
            described |= {f"{stage.name}.{key}": value for key, value in report.settings[stage.name].items()}
            described |= {f"{stage.name}'s file {model.name}": model.sha256[:12] for model in stage.models}
    return described
