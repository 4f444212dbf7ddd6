"""Apply --set, --only and --skip to a recipe, and check every setting."""

import io
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, cast

from ruamel.yaml import YAML

from classifiers.classifier import BUNDLED
from core.config import Settings, unknown_name, user_path
from core.errors import UsageError
from core.formats.monitor import INCREMENTAL_DEDUP, TOTAL, MonitorSettings
from core.user_yaml import spelling
from pipeline.filters.own import OwnSettings, OwnStage
from pipeline.mixing.settings import TRAINED, MixSettings, source_groups
from pipeline.recipes.catalog import OPTIONAL, SETTINGS, STAGES
from pipeline.recipes.recipe_file import BEFORE_EXTRACT, BUILT_IN, MONITOR, read_recipe
from pipeline.sources.settings import WEB_FILTERS, ReadSettings
from pipeline.stage import Stage

ALWAYS_RUN = ("read", "extract")
DEDUPS = ("url_dedup", "line_dedup", "minhash", "paragraph_dedup", "semantic_dedup")
WITHOUT_DOWNLOADS = {
    "language": {"model": "auto"},
    "quality": {"model": BUNDLED},
    "tokenize": {"tokenizer": TRAINED},
}


@dataclass(frozen=True)
class Recipe:
    name: str
    settings: dict[str, Settings]  # by stage, in running order
    monitor: MonitorSettings

    @property
    def read(self) -> ReadSettings:
        return cast(ReadSettings, self.settings["read"])

    @property
    def mixed_sources(self) -> set[str]:
        return mix.sources if isinstance(mix := self.settings.get("mix"), MixSettings) else set()

    def stages(self, offline: bool) -> list[Stage]:
        """Those that judge documents. Fetches the models that are missing."""
        stages = [
            OwnStage(name, values) if isinstance(values, OwnSettings) else STAGES[name](values, offline)
            for name, values in self.settings.items()
            if name in STAGES or name not in SETTINGS
        ]
        for stage in stages:
            sources = self.read.sources.items()
            stage.spared_sources = [name for name, own in sources if own.inputs and stage.name in own.skip]
        return stages

    def resolved(self) -> dict[str, dict[str, Any]]:
        return {name: settings.model_dump(mode="json") for name, settings in self.settings.items()}

    def to_yaml(self) -> bytes:
        """With every default spelled out. It is a valid recipe itself."""
        yaml, stream = YAML(typ="rt"), io.BytesIO()
        if "tokenize" not in self.settings:
            stream.write(b"# Run with --skip tokenize.\n")
        stages = [{name: values} for name, values in self.resolved().items()]
        yaml.dump({"stages": stages, MONITOR: self.monitor.model_dump(mode="json")}, stream)
        return stream.getvalue()


def load_recipe(
    recipe: str | Path = "llama3",
    overrides: Mapping[str, Any] | None = None,
    only: Sequence[str] | None = None,
    skip: Sequence[str] = (),
    offline: bool = False,
    has_index: bool = False,
) -> Recipe:
    built_in = BUILT_IN.get(str(recipe).lower())
    stages, monitor = read_recipe(built_in or user_path(recipe))
    if offline and built_in:
        for stage in stages.keys() & WITHOUT_DOWNLOADS.keys():
            stages[stage] |= WITHOUT_DOWNLOADS[stage]
    listed = stages.keys() - {INCREMENTAL_DEDUP} if has_index else set(stages)
    if has_index:
        stages = _with_incremental_dedup(stages)
    for key, value in (overrides or {}).items():
        stages = _with_optional(stages, spelling(key.partition(".")[0]))
        override(stages | {MONITOR: monitor}, key, value)
    if "mix" in stages:
        stages["mix"] = source_groups(stages["mix"], ReadSettings.parse(stages["read"], "read").sources)
    settings = {name: SETTINGS.get(name, OwnSettings).parse(values, name) for name, values in stages.items()}
    added = stages.keys() - listed  # by a flag, which asks for it as --only does
    chosen = _choose(list(stages), None if only is None else [*only, *added], skip)
    title = built_in.stem if built_in else Path(recipe).name
    loaded = Recipe(title, {name: settings[name] for name in chosen}, _monitor(monitor, list(stages)))
    _check_sources(loaded, list(stages))
    if "top_fraction" in chosen and "quality" not in chosen[: chosen.index("top_fraction")]:
        raise UsageError("top_fraction ranks the scores of 'quality', so that stage must run before it.")
    return loaded


def _with_optional(stages: dict[str, dict[str, Any]], name: str) -> dict[str, dict[str, Any]]:
    """Giving one of these stages a setting adds it, after the recipe's other filters if it reads text."""
    if name in stages or name not in OPTIONAL:
        return stages
    later = [*OPTIONAL[OPTIONAL.index(name) :], "mix", "tokenize"]
    if name in BEFORE_EXTRACT:
        later = ["extract"]
    elif name == "robots":  # or a barred page could win a dedup, and take its free copy with it
        later += DEDUPS
    names = list(stages)
    names.insert(min(names.index(other) for other in later if other in stages), name)
    return {name: stages.get(name, {}) for name in names}


def _check_sources(recipe: Recipe, stages: list[str]) -> None:
    for name, source in recipe.read.sources.items():
        skippable = {*STAGES, *WEB_FILTERS, *stages} - {*ALWAYS_RUN, "mix", "tokenize"}
        for stage in set(source.skip) - skippable:
            raise UsageError(f"read.sources.{name}.skip: {unknown_name('filter', stage, skippable)}")
        if source.inputs and "mix" in recipe.settings and name not in recipe.mixed_sources:
            raise UsageError(f"the source '{name}' has no share. Add --set mix.shares.{name}=0.1.")
    for name in recipe.mixed_sources - recipe.read.sources.keys():
        raise UsageError(f"mix.groups: {unknown_name('source', name, recipe.read.sources)}")


def _with_incremental_dedup(stages: dict[str, dict[str, Any]]) -> dict[str, dict[str, Any]]:
    """Unless the recipe places it: after the other dedups, or else as early as there is text."""
    names = list(stages)
    if INCREMENTAL_DEDUP not in names:
        dedups = [name for name in names if name in DEDUPS]
        names.insert(names.index(dedups[-1] if dedups else "extract") + 1, INCREMENTAL_DEDUP)
    return {name: stages.get(name, {}) for name in names}


def _monitor(values: dict[str, Any], stages: list[str]) -> MonitorSettings:
    monitor = MonitorSettings.parse(values, MONITOR)
    bands = {
        _in_recipe(name, [*stages, TOTAL], "monitor.bands"): band for name, band in monitor.bands.items()
    }
    return monitor.model_copy(update={"bands": bands})


def _in_recipe(name: str, names: Sequence[str], flag: str) -> str:
    spelled = spelling(name)
    if spelled in names:
        return spelled
    if spelled in SETTINGS:
        raise UsageError(f"{flag}: this recipe has no '{spelled}' stage. It has: {', '.join(names)}.")
    raise UsageError(f"{flag}: {unknown_name('stage', name, names)}")


def override(stages: dict[str, dict[str, Any]], key: str, value: Any) -> None:
    stage, *path = key.strip().split(".")
    if not path:
        raise UsageError(f"--set {key}: name a stage and its setting, such as language.keep.")
    stage = _in_recipe(stage, list(stages), f"--set {key}")
    path[0] = spelling(path[0])
    values = stages[stage]
    if len(path) > 1 and (field := SETTINGS.get(stage, MonitorSettings).model_fields.get(path[0])):
        values.setdefault(path[0], field.get_default(call_default_factory=True))
    for step in path[:-1]:
        if values.get(step) is None:
            values[step] = {}
        elif stage == "read" and isinstance(values[step], str | list):  # a source, given as its inputs alone
            values[step] = {"inputs": values[step]}
        values = values[step]
        if not isinstance(values, dict):
            raise UsageError(f"--set {key}: '{step}' is a single value, with no keys below it.")
    values[path[-1]] = value


def _choose(names: list[str], only: Sequence[str] | None, skip: Sequence[str]) -> list[str]:
    skipped = {_in_recipe(name, names, "--skip") for name in skip}
    if skipped & set(ALWAYS_RUN):
        raise UsageError("--skip: reading and extraction always run.")
    if "tokenize" in skipped:
        skipped.add("mix")  # its shares are counted in tokens
    wanted = names if only is None else [_in_recipe(name, names, "--only") for name in only]
    return [name for name in names if name in {*wanted, *ALWAYS_RUN, "tokenize"} - skipped]
