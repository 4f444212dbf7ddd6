"""A call to curate, from the CLI, Python or the service: checked, planned, and then run."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

from upath import UPath

from core import storage
from core.console import say
from core.errors import UsageError
from core.formats.monitor import INCREMENTAL_DEDUP
from core.formats.report import Report
from pipeline.incremental.index import TOKENIZER
from pipeline.incremental.pins import IndexUse, open_indexes, pin_segments
from pipeline.ledger.alarms import check_history, stop_on_alarms
from pipeline.ledger.finish import up_to_date
from pipeline.mixing.merging import documents_of, mix_recipe, open_runs
from pipeline.mixing.tokenizing import PackedTokenizer
from pipeline.recipes.recipe import Recipe, load_recipe
from pipeline.steps.job import Job
from pipeline.steps.plan import Plan, make_plan, plan_for
from training.launch.hardware import cores

ASK_ABOVE_BYTES = 100 * 10**9

Location = str | os.PathLike[str]


@dataclass(frozen=True)
class Call:
    """The flags of `crawlmill run` that concern curation, as given."""

    inputs: Location | Sequence[Location]
    out: Location
    recipe: Location = "llama3"
    overrides: Mapping[str, Any] = field(default_factory=dict)
    only: str | Sequence[str] | None = None
    skip: str | Sequence[str] = ()
    workers: int | None = None
    limit: int | None = None
    mirror: Location | None = None
    offline: bool = False
    max_failed_files: int = 0
    index: Location | None = None
    against: Location | Sequence[Location] = ()
    fixed_tokenizer: Location | None = None  # the file that keeps a series of runs to one; the index has one

    def check_flags(self) -> None:
        for flag, value, least in (
            ("workers", self.workers, 1),
            ("limit", self.limit, 1),
            ("max-failed-files", self.max_failed_files, 0),
        ):
            if value is not None and not (isinstance(value, int) and value >= least):
                raise UsageError(f"--{flag} takes a whole number from {least} up, not {value!r}.")
        if not str(self.out).strip():
            raise UsageError("--out is empty. Name a folder.")

    def checked_recipe(self) -> Recipe:
        """Checks all that needs no listing of the inputs."""
        self.check_flags()
        only = None if self.only is None else _names(self.only)
        recipe = load_recipe(
            str(self.recipe), self.overrides, only, _names(self.skip), self.offline, self.has_index
        )
        if self.has_index and INCREMENTAL_DEDUP not in recipe.settings:
            raise UsageError(f"--index and --against need the stage {INCREMENTAL_DEDUP}. Do not skip it.")
        if INCREMENTAL_DEDUP in recipe.settings and not self.has_index:
            raise UsageError(
                f"the stage {INCREMENTAL_DEDUP} needs --index DIR or --against DIR. Add one, or --skip it."
            )
        return recipe

    @property
    def has_index(self) -> bool:
        return self.index is not None or bool(_listed(self.against))


@dataclass(frozen=True)
class Request:
    call: Call
    root: UPath
    recipe: Recipe
    plan: Plan
    index: IndexUse | None = None
    inherited: PackedTokenizer | None = None

    @classmethod
    def check(cls, call: Call) -> Self:
        """Writes nothing, and fetches only listings."""
        recipe, root = call.checked_recipe(), storage.locate(call.out)
        storage.check_reachable(root, "--out")
        check_history(root, recipe.monitor.history)
        own, indexes = open_indexes(
            root, None if call.index is None else str(call.index), _listed(call.against)
        )
        plan = make_plan(
            _listed(call.inputs),
            root,
            recipe.read,
            call.workers or cores(),
            mirror=None if call.mirror is None else str(call.mirror),
            limit=call.limit,
            offline=call.offline,
            indexes=[index.root for index in indexes],
            robots=recipe.settings.get("robots"),
        )
        pinned = pin_segments(root, plan, own, indexes) if indexes else None
        return cls(call, root, recipe, plan, pinned)

    @classmethod
    def check_mix(cls, call: Call) -> Self:
        """For `crawlmill mix`, whose inputs are run folders."""
        call.check_flags()
        root = storage.locate(call.out)
        storage.check_reachable(root, "--out")
        runs = open_runs(_listed(call.inputs), root)
        recipe, tokenizer = mix_recipe(runs, call.overrides, call.offline)
        plan = plan_for([str(run.root) for run in runs], documents_of(runs, recipe), root, workers=1)
        return cls(call, root, recipe, plan, inherited=tokenizer)

    def job(self) -> Job:
        call, own = self.call, self.index.own if self.index else None
        fixed = storage.locate(call.fixed_tokenizer) if call.fixed_tokenizer else None
        fixed = fixed or (own.root / TOKENIZER if own else None)
        return Job.prepare(
            self.root,
            self.recipe,
            self.plan,
            call.offline,
            call.max_failed_files,
            self.index,
            fixed,
            self.inherited,
        )

    @property
    def size(self) -> str:
        return self.plan.size

    @property
    def is_large(self) -> bool:
        return self.plan.total_bytes > ASK_ABOVE_BYTES

    def refusal(self, way_ahead: str) -> UsageError:
        return UsageError(f"this run would read {self.size}. {way_ahead}, or limit it to a few files.")

    def run(self) -> Report:
        job = self.job()
        if report := up_to_date(job):
            say(f"{self.root} is up to date.")
            stop_on_alarms(job, report)
            return report
        from flows.services.connect import connected

        with job.claimed() as lease:
            say(f"Curating {self.size}. Starting Ray and Prefect...")
            with connected(self.call.workers or cores()) as check_services:
                from flows.curation import run_flow

                return run_flow(job, lease, self.call.workers, check_services)


def _names(stages: str | Sequence[str]) -> list[str]:
    listed = [stages] if isinstance(stages, str) else stages
    return [name for entry in listed for name in entry.replace(",", " ").split()]


def _listed(places: Location | Sequence[Location]) -> list[str]:
    return [str(place) for place in ([places] if isinstance(places, str | os.PathLike) else places)]
