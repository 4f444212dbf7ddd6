"""Read a recipe, apply --set, --only and --skip, and check every setting."""

import io
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path
from typing import Any, cast

from ruamel.yaml import YAML

from classifiers.classifier import BUNDLED
from core.config import Settings, unknown_name, user_path
from core.errors import UsageError
from core.formats.monitor import INCREMENTAL_DEDUP, TOTAL, MonitorSettings
from core.user_yaml import read_yaml, spelling
from pipeline.filters.own import OwnSettings, OwnStage, installed_stages
from pipeline.mixing.settings import TRAINED, MixSettings, source_groups
from pipeline.recipes.catalog import OPTIONAL, SETTINGS, STAGES
from pipeline.sources.settings import WEB_FILTERS, ReadSettings
from pipeline.stage import Stage

BUILT_IN = {path.stem: path for path in Path(__file__).parent.glob("*.yaml")}
MONITOR = "monitor"
ALWAYS_RUN = ("read", "extract")
RESERVED = {*SETTINGS, MONITOR, TOTAL, "takedown", "pretrain", "sft", "reward", "dpo", "ppo", "grpo"}
BEFORE_EXTRACT = ("url", "opt_out")
DEDUPS = ("url_dedup", "line_dedup", "minhash", "paragraph_dedup", "semantic_dedup")
WITHOUT_DOWNLOADS = {
    "language": {"model": "auto"},
    "quality": {"model": BUNDLED},
    "tokenize": {"tokenizer": TRAINED},
}
LAYOUT = "A recipe is `stages:` and then a list such as `- gopher` or `- gopher: {min_words: 20}`."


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
    stages, monitor = _read(built_in or user_path(recipe))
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


def _read(path: Path) -> tuple[dict[str, dict[str, Any]], dict[str, Any]]:
    """The settings of each stage, and those of `monitor`."""
    if not path.is_file():
        raise UsageError(f"{unknown_name('recipe', str(path), BUILT_IN)} Or give the path of a YAML file.")
    document = read_yaml(path, "recipe")
    top = {spelling(key): value for key, value in document.items()} if isinstance(document, dict) else {}
    for key in top.keys() - {"stages", MONITOR}:
        raise UsageError(f"{path}: {unknown_name('key', key, ['stages', MONITOR])} {LAYOUT}")
    if not isinstance(top.get("stages"), list):
        raise UsageError(f"{path} has no list of stages. {LAYOUT}")
    stages: dict[str, dict[str, Any]] = {}
    for number, entry in enumerate(top["stages"], 1):
        name, values = _read_entry(entry, f"{path}, stage {number}")
        if name in stages:
            raise UsageError(f"{path} lists '{name}' twice. Keep one.")
        stages[name] = values
    if not isinstance(monitor := top.get(MONITOR) or {}, dict):
        raise UsageError(f"{path}: the settings of '{MONITOR}' are not `key: value` pairs indented below it.")
    return _in_running_order(stages, path), {spelling(key): value for key, value in monitor.items()}


def _read_entry(entry: Any, where: str) -> tuple[str, dict[str, Any]]:
    entry = {entry: None} if isinstance(entry, str) else entry
    if not isinstance(entry, dict) or len(entry) != 1:
        raise UsageError(f"{where} is not one name with its settings indented below it. {LAYOUT}")
    [(name, values)] = entry.items()
    if spelling(name) == MONITOR:
        raise UsageError(
            f"{where}: '{MONITOR}' is not a stage. Write it as a key of its own, beside `stages:`."
        )
    if not isinstance(values, dict | None):
        raise UsageError(f"{where}: the settings of '{name}' are not `key: value` pairs. {LAYOUT}")
    values = {spelling(key): value for key, value in (values or {}).items()}
    if spelling(name) in SETTINGS:
        return spelling(name), values
    if str(name).lower().endswith(".py"):
        name, values = Path(name).stem, {"file": name} | values
    if not values.get("file") and spelling(name) not in installed_stages():
        raise UsageError(f"{where}: {unknown_name('stage', str(name), [*SETTINGS, *installed_stages()])}")
    if spelling(name) in RESERVED or not re.fullmatch(r"[a-z]\w*", spelling(name), re.ASCII):
        raise UsageError(
            f"{where}: your own stage cannot be called '{name}'. Write `- my_stage: {{file: ...}}`."
        )
    return spelling(name), values


def _in_running_order(stages: dict[str, dict[str, Any]], path: Path) -> dict[str, dict[str, Any]]:
    """Add the stages that every run has, and refuse an order that cannot run."""
    names = list(stages)
    if "read" not in names:
        names.insert(0, "read")
    if "extract" not in names:
        names.insert(1 + len(list(takewhile(BEFORE_EXTRACT.__contains__, names[1:]))), "extract")
    if "tokenize" not in names:
        names.append("tokenize")
    early = names[: names.index("extract")]
    if early[:1] != ["read"] or set(early[1:]) - set(BEFORE_EXTRACT):
        raise UsageError(
            f"{path}: 'read' comes first, and only 'url' and 'opt_out' can stand between it and 'extract'."
        )
    if "opt_out" in names[len(early) :]:
        raise UsageError(f"{path}: 'opt_out' reads a page's markup, so list it first, before 'extract'.")
    if names[-1] != "tokenize" or "mix" in names[:-2]:
        raise UsageError(f"{path}: 'mix' and 'tokenize' come last, in that order.")
    if "sites" in names and {"dirty_words", "pii"} & {*names[: names.index("sites")]}:
        raise UsageError(f"{path}: 'sites' counts what 'dirty_words' and 'pii' remove. Put it before them.")
    return {name: stages.get(name, {}) for name in names}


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
