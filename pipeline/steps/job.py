"""Everything a run needs, found and checked before any work."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import cast

from upath import UPath

from core import storage
from core.errors import CrawlmillError
from core.formats.manifest import FORMAT_VERSION, Manifest, fingerprint
from core.formats.report import Report
from core.formats.status import LEASE, WORK, RunStatus, StageSoFar
from core.full_disk import naming_a_full_disk
from core.lease import Lease
from pipeline.extraction.stage import Extract
from pipeline.incremental.pins import IndexUse
from pipeline.incremental.stage import IncrementalDedup
from pipeline.mixing.fixed_tokenizer import load_fixed
from pipeline.mixing.mix import EVERYTHING, Sampler
from pipeline.mixing.settings import TRAINED, MixSettings, TokenizeSettings
from pipeline.mixing.tokenizing import TOKENIZE_VERSION, PackedTokenizer, id_type, pack
from pipeline.recipes.recipe import Recipe
from pipeline.stage import Stage
from pipeline.steps.plan import RESULT_FILES, Plan
from pipeline.tasks.progress import save_status
from tokenizer.vocabulary import Tokenizer

READ_VERSION, MIX_VERSION = 5, 2  # raise one when its output changes
# They change no result.
NETWORK_SETTINGS = {
    "retries", "dead_retries", "backoff_seconds", "max_backoff_seconds", "timeout_seconds", "max_downloads",
}  # fmt: skip


@dataclass(frozen=True)
class Job:
    root: UPath
    recipe: Recipe
    plan: Plan
    stages: list[Stage]
    sampler: Sampler | None  # None when tokenizing is skipped
    tokenizer: PackedTokenizer | None  # None also when it is still to be trained
    max_failed_files: int
    index: IndexUse | None = None
    fixed_tokenizer: UPath | None = None  # the file that keeps a series of runs to one

    @classmethod
    def prepare(
        cls,
        root: UPath,
        recipe: Recipe,
        plan: Plan,
        offline: bool,
        max_failed_files: int,
        index: IndexUse | None = None,
        fixed_tokenizer: UPath | None = None,
        inherited: PackedTokenizer | None = None,
    ) -> "Job":
        """Fetches the models that are missing. `inherited` stands in for the recipe's tokenizer."""
        stages = recipe.stages(offline)
        for stage in stages:
            if isinstance(stage, IncrementalDedup) and index:
                stage.consult(index.segments)
            if isinstance(stage, Extract) and recipe.read.pdf:
                stage.expect_pdfs()
        sampler = packed = None
        if isinstance(tokenize := recipe.settings.get("tokenize"), TokenizeSettings):
            sampler = Sampler(cast(MixSettings, recipe.settings.get("mix", EVERYTHING)), tokenize)
            if inherited:
                packed = inherited.with_id_type(tokenize)
            elif tokenize.tokenizer == TRAINED:
                id_type(tokenize.vocab_size, tokenize)  # refuses too narrow a type now
            else:
                packed = pack(Tokenizer.load(tokenize.tokenizer, offline, tokenize.end_of_text), tokenize)
            if fixed_tokenizer:
                packed = load_fixed(fixed_tokenizer, tokenize, packed)
        return cls(root, recipe, plan, stages, sampler, packed, max_failed_files, index, fixed_tokenizer)

    @property
    def names_tokenizer(self) -> bool:
        return bool(self.sampler and self.sampler.tokenize.tokenizer != TRAINED)

    @cached_property
    def stage_fingerprints(self) -> dict[str, str]:
        """Of each stage alone: its version, its settings and the content of its model files."""
        settings = self.recipe.resolved()
        settings["read"] = {
            key: value for key, value in settings["read"].items() if key not in {*NETWORK_SETTINGS, "sources"}
        }
        # A run that trains its series' tokenizer is the same run once that is stored.
        tokenizer = None if self.fixed_tokenizer and not self.names_tokenizer else self.tokenizer
        versions: dict[str, object] = {
            "read": [FORMAT_VERSION, READ_VERSION],
            **{
                stage.name: [
                    stage.version,
                    [(file.name, file.sha256) for file in stage.files],
                    stage.spared_sources,
                ]
                for stage in self.stages
            },
            "mix": MIX_VERSION,
            "tokenize": [TOKENIZE_VERSION, tokenizer and tokenizer.checksums],
        }
        if self.plan.robots.files:
            versions["robots"] = [versions["robots"], self.plan.robots.fingerprint]
        if self.index:
            versions[IncrementalDedup.name] = [
                IncrementalDedup.version,
                [s.folder.name for s in self.index.segments],
            ]
        return {name: fingerprint(name, versions[name], values) for name, values in settings.items()}

    @property
    def fingerprint(self) -> str:
        return fingerprint(self.plan.fingerprint, self.stage_fingerprints)

    def finished_report(self) -> Report | None:
        """The report, if the folder already holds this job's whole result."""
        try:
            manifest = Manifest.load(self.root)
            whole = manifest.fingerprint == self.fingerprint and not manifest.failed_files
            whole = whole and self._is_in_series(manifest)
            report = Report.load(self.root) if whole and not manifest.changed(self.root) else None
        except CrawlmillError:  # absent or damaged
            return None
        wanted = self.recipe.monitor
        same_sample = report and (report.monitor.samples, report.monitor.seed) == (
            wanted.samples,
            wanted.seed,
        )
        return report if same_sample else None

    def _is_in_series(self, manifest: Manifest) -> bool:
        """Whether the index and the fixed tokenizer are as the stored result left them."""
        if self.fixed_tokenizer and self.sampler:
            stored = self.tokenizer.info if self.tokenizer and self.fixed_tokenizer.exists() else None
            if stored != manifest.tokenizer and (stored or any(file.tokens for file in manifest.files)):
                return False
        if self.index and self.index.own:
            added = manifest.index.added if manifest.index else None
            return self.index.own.holds(self.index.pins.run_key, added)
        return True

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
        with naming_a_full_disk(), Lease(self.root / LEASE) as lease:
            for folder in (self.root, self.root / WORK, self.root / "tokenizer"):  # phases see to the others
                storage.remove_partials(folder)
            self.plan.save(self.root, self.index.pins if self.index else None)
            if self.index and self.index.own:
                self.index.own.create()
            save_status(self.root, self.first_status())
            for name in RESULT_FILES:  # the manifest goes first
                (self.root / name).unlink(missing_ok=True)
            yield lease
