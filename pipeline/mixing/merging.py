"""The inputs and recipe of `crawlmill mix`: several runs' documents, mixed and tokenized as one corpus."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from upath import UPath

from core import storage
from core.config import printable
from core.errors import RunError, UsageError
from core.formats.ledger import DOCUMENTS
from core.formats.manifest import Manifest
from core.formats.monitor import MonitorSettings
from core.formats.report import Report
from core.user_yaml import spelling
from pipeline.mixing.settings import TRAINED, source_groups
from pipeline.mixing.tokenizing import PackedTokenizer
from pipeline.recipes.catalog import SETTINGS
from pipeline.recipes.recipe import Recipe, override
from pipeline.recipes.recipe_file import MONITOR
from pipeline.sources.records import InputFile
from pipeline.sources.resolve import Inputs

LARGEST_TEXT = 1 << 30  # the runs have applied their own limits


@dataclass(frozen=True)
class SourceRun:
    root: UPath
    manifest: Manifest
    report: Report

    def tokenizer(self) -> PackedTokenizer | None:
        names = [file.path for file in self.manifest.files if file.path.startswith("tokenizer/")]
        files = {name.removeprefix("tokenizer/"): (self.root / name).read_bytes() for name in names}
        return PackedTokenizer(self.manifest.tokenizer, files) if self.manifest.tokenizer else None


def open_runs(folders: Sequence[str], out: UPath) -> list[SourceRun]:
    runs = []
    for root in dict.fromkeys(map(storage.locate, folders)):
        if root == out:
            raise UsageError(f"this mix would replace its own input {root}. Choose another --out.")
        storage.check_reachable(root, "the run")
        try:
            runs.append(SourceRun(root, Manifest.load(root), Report.load(root)))
        except RunError as error:
            raise UsageError(str(error)) from None
        if DOCUMENTS in runs[-1].manifest.changed(root):
            raise UsageError(f"{root / DOCUMENTS} is not whole. Copy it again, or repeat that run's command.")
    return runs


def documents_of(runs: Sequence[SourceRun], recipe: Recipe) -> Inputs:
    """Ids come from a run's name, not its place, so moving the runs changes no result."""
    files, seen = [], Counter[str]()
    for run in runs:
        name = printable(run.root.name)
        source = spelling(name) if spelling(name) in recipe.mixed_sources else None
        seen[name] += 1
        name += f"~{seen[name]}" if seen[name] > 1 else ""
        files += [
            InputFile(
                f"{name}/{file.path}",
                str(run.root / file.path),
                "documents",
                file.size,
                file.sha256,
                source_name=source,
            )
            for file in run.manifest.files
            if file.path.startswith(f"{DOCUMENTS}/")
        ]
    return Inputs(files, None, sum(file.size or 0 for file in files), None, len(files))


def mix_recipe(
    runs: Sequence[SourceRun], overrides: Mapping[str, Any], offline: bool
) -> tuple[Recipe, PackedTokenizer | None]:
    """The first run's settings, and its tokenizer unless `overrides` choose another."""
    first = runs[0]
    theirs = first.report.model_copy(deep=True).settings
    keys = [".".join(map(spelling, key.split(".")[:2])) for key in overrides]
    stages = {"read": {"max_bytes": LARGEST_TEXT}}
    if "mix" in theirs or any(key.startswith("mix.") for key in keys):
        stages["mix"] = theirs.get("mix", {})
    stages["tokenize"] = theirs.get("tokenize", {"tokenizer": TRAINED} if offline else {})
    own_tokenizer = bool({"tokenize.tokenizer", "tokenize.vocab_size", "tokenize.end_of_text"} & set(keys))
    monitor: dict[str, Any] = {}
    for key, value in overrides.items():
        override(stages | {MONITOR: monitor}, key, value)
    if "mix" in stages:
        sources = [name for run in runs for name in run.report.settings["read"].get("sources", ())]
        stages["mix"] = source_groups(stages["mix"], [*sources, *(spelling(run.root.name) for run in runs)])
    settings = {name: SETTINGS[name].parse(values, name) for name, values in stages.items()}
    recipe = Recipe("mix", settings, MonitorSettings.parse(monitor, MONITOR))
    return recipe, None if own_tokenizer else first.tokenizer()
