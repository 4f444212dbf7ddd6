"""Show a run's yield and its alarms on the Prefect flow run."""

import prefect
from prefect.artifacts import create_table_artifact
from prefect.runtime import flow_run

from core.formats.report import Report
from pipeline.ledger.alarms import stop_on_alarms
from pipeline.ledger.views import headline, yield_table
from pipeline.steps.job import Job

ALARM_TAG = "yield-alarm"


def announce(job: Job, report: Report) -> None:
    """Call inside a flow. It fails the flow if `monitor.on_alarm` says so."""
    table = yield_table(report)
    rows = [dict(zip(table.header, row, strict=True)) for row in table.rows]
    create_table_artifact(rows, "crawlmill-yield", headline(report))
    if report.alarms:
        create_table_artifact([alarm.model_dump() for alarm in report.alarms], "crawlmill-yield-alarms")
        for alarm in report.alarms:
            prefect.get_run_logger().warning("Yield alarm: %s.", alarm.message)
        with prefect.get_client(sync_client=True) as client:
            client.update_flow_run(flow_run.id, tags=[*flow_run.tags, ALARM_TAG])
    stop_on_alarms(job, report)
