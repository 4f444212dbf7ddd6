"""The runs' figures in Prometheus's text format."""

from prometheus_client import CollectorRegistry, Gauge, generate_latest

from dashboard.catalog import Catalog
from dashboard.curation_run import CurationRun
from dashboard.queries import Row
from dashboard.views.monitoring import alarms_by_run
from dashboard.views.runs import summary

STATES = ("starting", "running", "finished", "failed", "stopped", "damaged", "empty")
GAUGES = {  # each with its labels after `run`
    "run_state": ("1 for the state that the run is in", "kind", "state"),
    "run_info": ("Always 1", "recipe", "snapshot"),
    "run_finished_timestamp_seconds": ("When it finished",),
    "run_cpu_seconds": ("CPU time of its tasks",),
    "run_failed_files": ("Input files that could not be read whole",),
    "phase_progress_ratio": ("How much of the current phase is done", "phase"),
    "phase_records_per_second": ("The current phase's rate", "phase"),
    "stage_documents_in": ("Documents that reached the stage", "stage"),
    "stage_documents_dropped": ("Documents that the stage dropped", "stage", "reason"),
    "stage_yield_ratio": ("The share of its input that the stage kept", "stage"),
    "yield_alarm": ("1 for a yield outside its band, or far from earlier snapshots'", "stage", "kind"),
    "training_step": ("The last step taken",),
    "training_loss": ("Of the last step, in nats",),
    "training_tokens_per_second": ("Of the last step",),
    "training_mfu": ("Model FLOPs over the GPUs' peak",),
}


class _Gauges:
    def __init__(self) -> None:
        self.registry = CollectorRegistry()
        self._gauges = {
            name: Gauge(f"crawlmill_{name}", meaning, ["run", *labels], registry=self.registry)
            for name, (meaning, *labels) in GAUGES.items()
        }

    def set(self, name: str, value: object, *labels: str) -> None:
        if isinstance(value, int | float):
            self._gauges[name].labels(*labels).set(value)


def exposition(catalog: Catalog) -> bytes:
    gauges, runs = _Gauges(), catalog.runs()
    alarms = alarms_by_run([run for run in runs if isinstance(run, CurationRun)])
    for run in runs:
        facts = summary(run, alarms.get(run.name, []), 0)
        for state in STATES:
            gauges.set("run_state", facts["state"] == state, run.name, facts["kind"], state)
        if isinstance(run, CurationRun) and "cost" in facts:
            _add_progress(gauges, facts)
            _add_stages(gauges, run)
        elif "step" in facts:
            for name in ("step", "loss", "tokens_per_second", "mfu"):
                gauges.set(f"training_{name}", facts[name], run.name)
    return generate_latest(gauges.registry)


def _add_progress(gauges: _Gauges, facts: Row) -> None:
    name = facts["name"]
    gauges.set("run_info", 1, name, facts["recipe"], facts["snapshot"] or "")
    gauges.set("run_cpu_seconds", facts["cost"]["so_far"]["cpu_hours"] * 3600, name)
    gauges.set("run_failed_files", facts["files_failed"], name)
    if finished := facts.get("finished"):
        gauges.set("run_finished_timestamp_seconds", finished.timestamp(), name)
    if facts.get("live") and (phase := facts["phase"]):
        gauges.set("phase_progress_ratio", phase["done"] / max(phase["tasks"], 1), name, phase["title"])
        gauges.set("phase_records_per_second", phase["records_per_second"], name, phase["title"])
    for alarm in facts.get("alarms", ()):
        gauges.set("yield_alarm", 1, name, alarm["stage"], alarm["kind"])


def _add_stages(gauges: _Gauges, run: CurationRun) -> None:
    if run.is_finished:
        stages = [(s.name, s.entered, {r.name: r.dropped for r in s.reasons}) for s in run.report.stages]
    else:
        stages = [
            (name, s.entered, s.dropped) for name, s in (run.status.stages if run.status else {}).items()
        ]
    for stage, entered, dropped in stages:
        gauges.set("stage_documents_in", entered, run.name, stage)
        gauges.set(
            "stage_yield_ratio", 1 - sum(dropped.values()) / entered if entered else None, run.name, stage
        )
        for reason, count in dropped.items():
            gauges.set("stage_documents_dropped", count, run.name, stage, reason)
