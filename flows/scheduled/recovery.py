"""Set Prefect's records right after flow runs have lost their processes."""

from collections.abc import Collection, Iterator
from datetime import UTC, datetime
from typing import Any
from uuid import UUID

from prefect.client.orchestration import SyncPrefectClient
from prefect.client.schemas.actions import GlobalConcurrencyLimitUpdate
from prefect.client.schemas.filters import FlowRunFilter, TaskRunFilter
from prefect.client.schemas.objects import FlowRun
from prefect.states import Crashed

_UNFINISHED = {"type": {"any_": ["PENDING", "RUNNING", "PAUSED", "CANCELLING"]}}


def unfinished(client: SyncPrefectClient, deployments: Collection[UUID]) -> list[FlowRun]:
    return _flow_runs(client, deployment_id={"any_": list(deployments)}, state=_UNFINISHED)


def run_again(client: SyncPrefectClient, run: FlowRun) -> None:
    """Unless someone was cancelling it."""
    if run.deployment_id and not (run.state and run.state.is_cancelling()):
        client.create_flow_run_from_deployment(
            run.deployment_id, parameters=run.parameters, idempotency_key=f"after-{run.id}"
        )


def mark_crashed(client: SyncPrefectClient, run: FlowRun, message: str) -> None:
    """Whatever is unfinished of the run, its subflows and their tasks. The run itself goes last."""
    for child in _flow_runs(client, parent_flow_run_id={"any_": [run.id]}, state=_UNFINISHED):
        mark_crashed(client, child, message)
    tasks = TaskRunFilter.model_validate({"flow_run_id": {"any_": [run.id]}, "state": _UNFINISHED})
    for task in client.read_task_runs(task_run_filter=tasks):
        client.set_task_run_state(task.id, Crashed(message=message), force=True)
    if _flow_runs(client, id={"any_": [run.id]}, state=_UNFINISHED):
        client.set_flow_run_state(run.id, Crashed(message=message), force=True)


def free_slot(client: SyncPrefectClient, deployment: UUID) -> None:
    """A server that was killed forgets who held the slot, but not that it is taken."""
    limit = client.read_deployment(deployment).global_concurrency_limit
    if limit and limit.active_slots:
        client.update_global_concurrency_limit(limit.name, GlobalConcurrencyLimitUpdate(active_slots=0))


def drop_missed_ticks(client: SyncPrefectClient, deployments: Collection[UUID]) -> set[UUID]:
    """Gives the deployments that missed any. One run makes up for them all."""
    missed = [run for run in _overdue(client, deployments) if run.auto_scheduled]
    for run in missed:
        client.delete_flow_run(run.id)
    return {run.deployment_id for run in missed if run.deployment_id}


def _overdue(client: SyncPrefectClient, deployments: Collection[UUID]) -> Iterator[FlowRun]:
    where = FlowRunFilter.model_validate(
        {
            "deployment_id": {"any_": list(deployments)},
            "state": {"type": {"any_": ["SCHEDULED"]}},
            "expected_start_time": {"before_": datetime.now(UTC)},
        }
    )
    offset = 0
    while page := client.read_flow_runs(flow_run_filter=where, offset=offset):
        offset += len(page)
        yield from page


def _flow_runs(client: SyncPrefectClient, **where: Any) -> list[FlowRun]:
    return client.read_flow_runs(flow_run_filter=FlowRunFilter.model_validate(where))
