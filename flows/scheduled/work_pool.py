"""The flows of prefect.yaml. A worker runs them, and each reads the config file anew."""

from typing import Any

import prefect
from prefect.client.schemas.objects import FlowRun, State

from core.errors import UsageError
from flows.scheduled.config import load_config
from flows.scheduled.series import BACKFILL, CURATE, TRAIN, Series
from flows.scheduled.ticks import crashed, say


def _crashed(flow: prefect.Flow, flow_run: FlowRun, state: State) -> None:
    crashed(load_config(flow_run.parameters["config"]), flow, flow_run, state)


_OPTIONS: dict[str, Any] = {"persist_result": False, "on_crashed": [_crashed]}


@prefect.flow(name=CURATE, **_OPTIONS)
def curate(config: str) -> None:
    """Curate the snapshots that are new."""
    Series(load_config(config), say).curate()


@prefect.flow(name=TRAIN, **_OPTIONS)
def curate_and_train(config: str) -> None:
    """Curate the snapshots that are new, and train on the newest."""
    series = Series(load_config(config), say)
    if not series.config.train:
        raise UsageError(f"{config} has no `train`. Add one, or pause this deployment.")
    series.curate_and_train()


@prefect.flow(name=BACKFILL, **_OPTIONS)
def backfill(config: str, first: str, last: str | None = None) -> None:
    """Curate the snapshots from `first` to `last`, or `first` alone."""
    Series(load_config(config), say).backfill(first, last)
