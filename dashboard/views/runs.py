"""Every run's state, progress and cost."""

from core.formats.monitor import Alarm
from dashboard.catalog import Catalog, Run
from dashboard.curation_run import UNDER_WAY, CurationRun
from dashboard.queries import DAMAGE, Row, plain_cause
from dashboard.training_run import TrainingRun
from dashboard.views.monitoring import alarms_by_run

CPU_HOUR_PRICE = 0.04  # dollars; about an on-demand cloud vCPU
FAILURES_NAMED = 100
STEPS_TIMED = 20


def list_runs(catalog: Catalog, price: float = CPU_HOUR_PRICE) -> Row:
    runs = catalog.runs()
    alarms = alarms_by_run([run for run in runs if isinstance(run, CurationRun)])
    return {"price": price, "runs": [summary(run, alarms.get(run.name, []), price) for run in runs]}


def summary(run: Run, alarms: list[Alarm], price: float) -> Row:
    """One damaged run must not hide the others."""
    named = {"name": run.name, "kind": "curation" if isinstance(run, CurationRun) else "training"}
    try:
        return named | (_curation(run, alarms, price) if isinstance(run, CurationRun) else _training(run))
    except DAMAGE as error:
        return named | {"state": "damaged", "message": plain_cause(error)}


def _curation(run: CurationRun, alarms: list[Alarm], price: float) -> Row:
    state: Row = {"state": run.state, "message": run.message}
    if run.is_finished:
        report = run.report
        seconds = sum(report.timings.cpu_seconds.values())
        listed = report.files_listed or report.files
        return state | {
            **report.model_dump(include={"recipe", "snapshot", "files", "records", "documents", "finished"}),
            "files_listed": listed,
            "tokens": report.train and report.train.tokens,
            "files_failed": len(report.failed_files),
            "failed_files": [file.model_dump() for file in report.failed_files[:FAILURES_NAMED]],
            "alarms": [alarm.model_dump() for alarm in alarms],
            "cost": _cost(seconds, seconds * listed / report.files, seconds, report.records, price),
        }
    if run.state == "damaged" or not (status := run.status):
        return state
    begun = [phase for phase in status.phases if phase.done]
    whole = sum(phase.cpu_seconds * phase.tasks / phase.done for phase in begun)
    records = status.phases[0].records if status.phases else 0
    expected_records = records * begun[0].tasks / begun[0].done if begun else 0
    seconds = sum(phase.cpu_seconds for phase in status.phases)
    return state | {
        **status.model_dump(
            include={"recipe", "snapshot", "files", "files_listed", "files_failed", "failed_files"}
        ),
        "records": records,
        "seconds": status.updated - status.started,
        "phases_done": [phase.title for phase in status.phases[:-1]],
        "phase": status.phases[-1].model_dump() if status.phases else None,
        "live": run.state in UNDER_WAY,
        "cost": _cost(seconds, whole * status.files_listed / status.files, whole, expected_records, price),
    }


def _cost(so_far: float, all_files: float, own_files: float, records: float, price: float) -> Row:
    """The first three are CPU seconds."""
    seconds = {
        "so_far": so_far,
        "all_files": all_files or None,
        "billion_records": own_files * 1e9 / records if records else None,
    }
    return {
        name: None if value is None else {"cpu_hours": value / 3600, "cost": value / 3600 * price}
        for name, value in seconds.items()
    }


def _training(run: TrainingRun) -> Row:
    (state, message), steps = run.condition, run.last_steps[-STEPS_TIMED:]
    last = steps[-1] if steps else {"step": 0}
    seconds_left = None
    if state == "running" and steps and (taken := last["step"] - steps[0]["step"]) > 0:
        seconds_left = (last["time"] - steps[0]["time"]) / taken * (run.outline.steps - last["step"])
    return {
        "state": state,
        "message": message,
        **run.outline.model_dump(exclude={"data"}),
        **{name: last.get(name) for name in ("step", "loss", "tokens", "tokens_per_second", "mfu")},
        "seconds_left": seconds_left,
    }
