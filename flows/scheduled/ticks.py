"""The flows of `crawlmill serve`. Each runs in a process of its own, with the config as of the start."""

import contextlib
import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Iterator
from datetime import datetime
from typing import Any

import httpx
import prefect
from prefect.client.schemas.objects import FlowRun, State
from prefect.exceptions import MissingContextError, TerminationSignal

from flows.scheduled.config import ServiceConfig
from flows.scheduled.recovery import mark_crashed
from flows.scheduled.series import BACKFILL, CURATE, TRAIN, Series, describe
from flows.scheduled.webhook import Webhook

stop_is_intended = threading.Event()  # set in the service and in a run's process: either may call the hook


def say(line: str) -> None:
    """To the terminal, and to the flow run's page."""
    print(f"{datetime.now():%Y-%m-%d %H:%M:%S} {line}", file=sys.stderr, flush=True)
    with contextlib.suppress(MissingContextError):
        prefect.get_run_logger().info("%s", line)


def crashed(config: ServiceConfig, flow: prefect.Flow, flow_run: FlowRun, state: State) -> None:
    """A hook, which Prefect also calls when the run's process was killed. An intended stop is no news."""
    with prefect.get_client(sync_client=True) as client:
        history = []
        with contextlib.suppress(httpx.HTTPError):  # a lost server is one cause of a crash
            history = client.read_flow_run_states(flow_run.id)
        if not (stop_is_intended.is_set() or any(one.is_cancelling() for one in history)):
            way_out = "Start it again to resume." if flow.name == BACKFILL else "The next tick resumes it."
            say(f"{flow.name} crashed: {state.message} {way_out}")
            Webhook(config, say).tell("crashed", flow.name, None, f"{state.message} {way_out}")
        mark_crashed(client, flow_run, "Its parent crashed.")


def flows_of(config: ServiceConfig) -> dict[str, prefect.Flow]:
    def on_crashed(flow: prefect.Flow, flow_run: FlowRun, state: State) -> None:
        crashed(config, flow, flow_run, state)

    def curate() -> None:
        """Curate the snapshots that are new."""
        with _served(config, CURATE) as series:
            series.curate()

    def curate_and_train() -> None:
        """Curate the snapshots that are new, and train on the newest."""
        with _served(config, TRAIN) as series:
            series.curate_and_train()

    def backfill(first: str, last: str | None = None) -> None:
        """Curate the snapshots from `first` to `last`, or `first` alone."""
        with _served(config, BACKFILL) as series:
            series.backfill(first, last)

    functions: dict[str, Any] = {CURATE: curate, BACKFILL: backfill}
    if config.train:
        functions[TRAIN] = curate_and_train
    options: dict[str, Any] = {"persist_result": False, "on_crashed": [on_crashed]}
    return {name: prefect.Flow(function, name, **options) for name, function in functions.items()}


@contextlib.contextmanager
def _served(config: ServiceConfig, job: str) -> Iterator[Series]:
    os.setsid()  # Ctrl-C reaches the service alone, which then stops us in order
    threading.Thread(target=_end_with_service, daemon=True).start()
    try:
        yield Series(config, say)
    except (KeyboardInterrupt, SystemExit, TerminationSignal):  # SIGTERM, by whose handler is set
        stop_is_intended.set()
        raise
    except Exception as error:
        say(f"{job} failed: {describe(error)}")
        raise


def _end_with_service() -> None:
    """The wait is on a pipe, which closes even on `kill -9`. Ray's host then sees its own pipe close."""
    service = multiprocessing.parent_process()
    assert service
    service.join()
    os.kill(os.getpid(), signal.SIGKILL)
