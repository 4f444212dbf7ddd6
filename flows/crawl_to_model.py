"""Start the services and train on a run's shards. The run's lease keeps others from replacing them."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from upath import UPath

from core import storage
from core.console import say
from core.formats.manifest import Manifest
from core.formats.report import Report
from core.formats.status import LEASE
from core.lease import Lease
from flows.request import Request
from flows.services.connect import connected
from pipeline.ledger.finish import up_to_date
from pipeline.mixing.local_copy import copy_shards
from training.launch.hardware import cores

if TYPE_CHECKING:
    from training.launch import preflight

Check = Callable[[], None]


def curate_and_train(
    request: Request, stages: Sequence["preflight.Request"], show: Callable[[Report], None]
) -> Path:
    """Gives the last model's folder."""
    job, workers = request.job(), request.call.workers
    report = up_to_date(job)

    def curate(check_services: Check) -> None:
        from flows.curation import run_phases
        from flows.yields import announce

        curated = report or run_phases(job, lease, workers, check_services)
        show(curated)
        announce(job, curated)

    with Lease(job.root / LEASE) if report else job.claimed() as lease:
        state = f"{job.root} is up to date" if report else f"Curating {request.size}"
        say(f"{state}. Starting Ray and Prefect...")
        return _train(job.root, stages, curate, max(workers or 0, cores()))  # --workers is for curation


def train_on(root: UPath, stages: Sequence["preflight.Request"]) -> Path:
    """A finished run as it is, whatever its settings were."""
    Manifest.load(root)
    with Lease(root / LEASE):
        return _train(root, stages, lambda _: None, cores())


def _train(
    root: UPath, stages: Sequence["preflight.Request"], curate: Callable[[Check], None], cpus: int
) -> Path:
    def shards() -> None:
        curate(check_services)
        if not storage.is_local(root):
            copy_shards(root, Path(stages[0].data))

    with connected(cpus) as check_services:
        from flows.training import run_flow

        return run_flow(shards, stages, check_services)
