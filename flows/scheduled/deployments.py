"""Register the service's deployments, and run their flow runs until it is told to stop."""

import asyncio
import contextlib
import contextvars
import multiprocessing
import re
import threading
from collections.abc import Iterator
from typing import Self
from uuid import UUID

import httpx
import prefect
from prefect.client.orchestration import SyncPrefectClient
from prefect.client.schemas.objects import ConcurrencyLimitConfig, ConcurrencyLimitStrategy
from prefect.exceptions import ObjectNotFound, PrefectException
from prefect.runner import Runner
from prefect.schedules import Cron
from prefect.settings import temporary_settings

from core.errors import RunError
from flows.scheduled import recovery
from flows.scheduled.config import ServiceConfig, next_tick
from flows.scheduled.series import BACKFILL, CURATE, TRAIN, describe
from flows.scheduled.ticks import flows_of, say, stop_is_intended
from flows.scheduled.webhook import Webhook

STOP_SECONDS = 15.0  # for a run to end in order. Orchestrators commonly allow 30 in all


class Deployments:
    """Enter it only while holding the service's lease: it takes every unfinished flow run for dead."""

    def __init__(self, config: ServiceConfig) -> None:
        self.config = config
        self.runner = Runner(config.name, prefetch_seconds=0, pause_on_shutdown=False)
        self.ids: dict[str, UUID] = {}
        self.failure: BaseException | None = None
        self.thread = threading.Thread(target=contextvars.copy_context().run, args=(self._poll,), daemon=True)

    def __enter__(self) -> Self:
        try:
            self._register()
            self._recover()
        except httpx.HTTPError as error:
            cause = re.split(r"\n| - ", str(error))[0]
            raise RunError(
                f"Prefect's server did not take the deployments: {cause}. "
                "Check PREFECT_API_URL, and PREFECT_API_AUTH_STRING or PREFECT_API_KEY."
            ) from None
        self.thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        stop_is_intended.set()
        self.runner.stopping = True
        stopped = []
        with _client_if_it_answers() as client:
            stopped = recovery.unfinished(client, self.ids.values())
            for run in stopped:
                if run.deployment_id != self.ids[CURATE]:  # which runs at every start
                    recovery.run_again(client, run)
        if self.runner.started:
            self.runner.execute_in_background(self.runner.astop)
        self.thread.join(STOP_SECONDS)
        for process in multiprocessing.active_children():
            process.kill()
        self.thread.join(STOP_SECONDS / 5)
        with _client_if_it_answers() as client:
            for run in stopped:
                recovery.mark_crashed(client, run, "The service was stopped.")

    def check(self) -> None:
        if not self.thread.is_alive():
            cause = describe(self.failure) if self.failure else "it stopped"
            raise RunError(f"the service has lost Prefect's server ({cause}). Start it again to resume.")

    def _poll(self) -> None:
        try:
            asyncio.run(self.runner.start())
        except Exception as error:
            while isinstance(error, ExceptionGroup):
                error = error.exceptions[0]
            self.failure = error

    def _register(self) -> None:
        config = self.config
        crons = {CURATE: config.schedule, TRAIN: (config.train and config.train.schedule) or config.schedule}
        for job, flow in flows_of(config).items():
            strategy = ConcurrencyLimitStrategy("ENQUEUE" if job == BACKFILL else "CANCEL_NEW")
            self.ids[job] = self.runner.add_flow(  # type: ignore[assignment]
                flow,
                config.name,
                schedule=Cron(crons[job], timezone=config.timezone) if job in crons else None,
                concurrency_limit=ConcurrencyLimitConfig(limit=1, collision_strategy=strategy),
            )
            if job in crons:
                say(f"{job}/{config.name} is next due at {next_tick(crons[job], config.timezone)}.")
        if not config.train:  # an earlier config may have had it
            with contextlib.suppress(ObjectNotFound), prefect.get_client(sync_client=True) as client:
                retired = client.read_deployment_by_name(f"{TRAIN}/{config.name}").id
                for run in recovery.unfinished(client, [retired]):
                    recovery.mark_crashed(client, run, "The service no longer trains.")
                client.delete_deployment(retired)

    def _recover(self) -> None:
        """Curation always runs now, so that a new or interrupted snapshot does not wait for the night."""
        jobs = {deployment: job for job, deployment in self.ids.items()}
        with prefect.get_client(sync_client=True) as client:
            due = recovery.drop_missed_ticks(client, jobs) | {self.ids[CURATE]}
            for run in recovery.unfinished(client, jobs):
                assert run.deployment_id
                message = "The service was killed during this run. It has started again, and resumes."
                say(f"{jobs[run.deployment_id]} crashed: {message}")
                Webhook(self.config, say).tell("crashed", jobs[run.deployment_id], None, message)
                if run.deployment_id not in due:
                    recovery.run_again(client, run)
                recovery.mark_crashed(client, run, message)
            for deployment in jobs:
                recovery.free_slot(client, deployment)
                if deployment in due:
                    client.create_flow_run_from_deployment(deployment)


@contextlib.contextmanager
def _client_if_it_answers() -> Iterator[SyncPrefectClient]:
    """A stop does not wait for a server that has gone. The next start then sets the records right."""
    with (
        contextlib.suppress(httpx.HTTPError, PrefectException),
        temporary_settings({"client.max_retries": 0, "api.request_timeout": 4}),
        prefect.get_client(sync_client=True) as client,
    ):
        yield client
