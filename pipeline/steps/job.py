"""Everything a run needs, found and checked before any work."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import cast

from upath import UPath

from core.errors import CrawlmillError
from core.lease import Lease
from core.manifest import FORMAT_VERSION, Manifest, fingerprint
from core.report import Report
from core.status import LEASE, RunStatus, StageSoFar
from pipeline.mixing.mix import EVERYTHING, Sampler
from pipeline.mixing.settings import TRAINED, MixSettings, TokenizeSettings
from pipeline.mixing.tokenizing import TOKENIZE_VERSION, PackedTokenizer, id_type, pack
from pipeline.recipes.catalog import STAGES
from pipeline.recipes.recipe import Recipe
from pipeline.stage import Stage
from pipeline.steps.plan import RESULT_FILES, Plan
from pipeline.tasks.progress import save_status
from tokenizer.vocabulary import Tokenizer

READ_VERSION, MIX_VERSION = 2, 1  # raise one when its output changes
# They change no result.
NETWORK_SETTINGS = {"retries", "dead_retries", "backoff_seconds", "max_backoff_seconds", "timeout_seconds"}


@dataclass(frozen=True)
class Job:
    root: UPath
    recipe: Recipe
    plan: Plan
    stages: list[Stage]
    sampler: Sampler | None  # None when tokenizing is skipped
    tokenizer: PackedTokenizer | None  # None also when it is still to be trained
    max_failed_files: int

    @classmethod
    def prepare(cls, root: UPath, recipe: Recipe, plan: Plan, offline: bool, max_failed_files: int) -> "Job":
        """Fetches the models that are missing."""
        stages = [STAGES[name](values, offline) for name, values in recipe.settings.items() if name in STAGES]
        sampler = packed = None
        if isinstance(tokenize := recipe.settings.get("tokenize"), TokenizeSettings):
            sampler = Sampler(cast(MixSettings, recipe.settings.get("mix", EVERYTHING)), tokenize)
            if tokenize.tokenizer == TRAINED:
                id_type(tokenize.vocab_size, tokenize)  # refuses too narrow a type now
            else:
                packed = pack(Tokenizer.load(tokenize.tokenizer, offline, tokenize.end_of_text), tokenize)
        return cls(root, recipe, plan, stages, sampler, packed, max_failed_files)

    @cached_property
    def stage_fingerprints(self) -> dict[str, str]:
        """Of each stage alone: its version, its settings and the content of its model files."""
        settings = self.recipe.resolved()
        settings["read"] = {
            key: value for key, value in settings["read"].items() if key not in NETWORK_SETTINGS
        }
        versions: dict[str, object] = {
            "read": [FORMAT_VERSION, READ_VERSION],
            **{
                stage.name: [stage.version, [(file.name, file.sha256) for file in stage.files]]
                for stage in self.stages
            },
            "mix": MIX_VERSION,
            "tokenize": [TOKENIZE_VERSION, self.tokenizer and self.tokenizer.checksums],
        }
        return {name: fingerprint(name, versions[name], values) for name, values in settings.items()}

    @property
    def fingerprint(self) -> str:
        return fingerprint(self.plan.fingerprint, self.stage_fingerprints)

    def finished_report(self) -> Report | None:
        """The report, if the folder already holds this job's whole result."""
        try:
            manifest = Manifest.load(self.root)
            whole = manifest.fingerprint == self.fingerprint and not manifest.failed_files
            report = Report.load(self.root) if whole and not manifest.changed(self.root) else None
        except CrawlmillError:  # absent or damaged
            return None
        wanted = self.recipe.monitor
        same_sample = report and (report.monitor.samples, report.monitor.seed) == (
            wanted.samples,
            wanted.seed,
        )
        return report if same_sample else None

    def first_status(self) -> RunStatus:
        return RunStatus(
            state="starting",
            recipe=self.recipe.name,
            snapshot=self.plan.snapshot,
            files=len(self.plan.files),
            files_listed=self.plan.files_listed,
            started=time.time(),
            updated=time.time(),
            stages={name: StageSoFar() for name in ("read", *(stage.name for stage in self.stages))},
        )

    @contextmanager
    def claimed(self) -> Iterator[Lease]:
        """Take the folder for this job. It is not whole again until the run ends."""
        with Lease(self.root / LEASE) as lease:
            self.plan.save(self.root)
            save_status(self.root, self.first_status())
            for name in RESULT_FILES:  # the manifest goes first
                (self.root / name).unlink(missing_ok=True)
            yield lease
