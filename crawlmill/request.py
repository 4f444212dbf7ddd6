"""A call to curate, from the CLI or from Python: checked, planned, and then run."""

import os
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from rich.filesize import decimal
from upath import UPath

from core import storage
from core.errors import UsageError
from core.lease import Lease
from core.report import Report
from core.status import LEASE
from crawlmill.api import Location
from pipeline.ledger.alarms import check_history, stop_on_alarms
from pipeline.ledger.finish import up_to_date
from pipeline.recipes.recipe import Recipe, load_recipe
from pipeline.steps.job import Job
from pipeline.steps.plan import Plan, make_plan
from training.launch.hardware import cores

if TYPE_CHECKING:
    from training.launch import preflight

ASK_ABOVE_BYTES = 100 * 10**9


@dataclass(frozen=True)
class Request:
    root: UPath
    recipe: Recipe
    plan: Plan
    workers: int | None
    offline: bool
    max_failed_files: int

    @classmethod
    def check(
        cls,
        inputs: Location | Sequence[Location],
        out: Location,
        recipe: Location,
        overrides: Mapping[str, Any] | None,
        only: str | Sequence[str] | None,
        skip: str | Sequence[str],
        workers: int | None,
        limit: int | None,
        mirror: Location | None,
        offline: bool,
        max_failed_files: int,
    ) -> Self:
        """Writes nothing, and fetches only listings."""
        for flag, value, least in (
            ("workers", workers, 1),
            ("limit", limit, 1),
            ("max-failed-files", max_failed_files, 0),
        ):
            if value is not None and not (isinstance(value, int) and value >= least):
                raise UsageError(f"--{flag} takes a whole number from {least} up, not {value!r}.")
        if not str(out).strip():
            raise UsageError("--out is empty. Name a folder.")
        checked = load_recipe(
            str(recipe), overrides, None if only is None else _names(only), _names(skip), offline
        )
        root = storage.locate(out)
        check_history(root, checked.monitor.history)
        names = [str(name) for name in ([inputs] if isinstance(inputs, str | os.PathLike) else inputs)]
        source = None if mirror is None else str(mirror)
        plan = make_plan(
            names, root, checked.read, workers or cores(), mirror=source, limit=limit, offline=offline
        )
        return cls(root, checked, plan, workers, offline, max_failed_files)

    @property
    def size(self) -> str:
        return f"{len(self.plan.files):,} file(s), about {decimal(self.plan.estimated_bytes)}"

    @property
    def is_large(self) -> bool:
        return self.plan.estimated_bytes > ASK_ABOVE_BYTES

    def refusal(self, way_ahead: str) -> UsageError:
        return UsageError(f"this run would read {self.size}. {way_ahead}, or limit it to a few files.")

    def run(self) -> Report:
        job = Job.prepare(self.root, self.recipe, self.plan, self.offline, self.max_failed_files)
        if report := up_to_date(job):
            print(f"{self.root} is up to date.", file=sys.stderr)
            stop_on_alarms(job, report)
            return report
        from flows.services.connect import connected

        with job.claimed() as lease:
            print(f"Curating {self.size}. Starting Ray and Prefect...", file=sys.stderr)
            with connected(self.workers or cores()) as check_services:
                from flows.curation import run_flow

                return run_flow(job, lease, self.workers, check_services)

    def run_and_train(self, stages: Sequence["preflight.Request"], show: Callable[[Report], None]) -> Path:
        """Gives the last model's folder. The lease keeps other runs from replacing the shards meanwhile."""
        job = Job.prepare(self.root, self.recipe, self.plan, self.offline, self.max_failed_files)
        report = up_to_date(job)
        from flows.services.connect import connected

        with Lease(self.root / LEASE) if report else job.claimed() as lease:
            state = f"{self.root} is up to date" if report else f"Curating {self.size}"
            print(f"{state}. Starting Ray and Prefect...", file=sys.stderr)
            with connected(max(self.workers or 0, cores())) as check_services:  # --workers is for curation
                from flows.curation import run_phases
                from flows.training import run_flow
                from flows.yields import announce

                def curate() -> None:
                    curated = report or run_phases(job, lease, self.workers, check_services)
                    show(curated)
                    announce(job, curated)

                return run_flow(curate, stages, check_services)


def _names(stages: str | Sequence[str]) -> list[str]:
    listed = [stages] if isinstance(stages, str) else stages
    return [name for entry in listed for name in entry.replace(",", " ").split()]
