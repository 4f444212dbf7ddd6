"""Read a recipe's file into each stage's unchecked settings, in running order."""

import re
from itertools import takewhile
from pathlib import Path
from typing import Any

from core.config import unknown_name
from core.errors import UsageError
from core.formats.monitor import TOTAL
from core.user_yaml import read_yaml, spelling
from pipeline.filters.own import installed_stages
from pipeline.recipes.catalog import SETTINGS

BUILT_IN = {path.stem: path for path in Path(__file__).parent.glob("*.yaml")}
MONITOR = "monitor"
BEFORE_EXTRACT = ("url", "opt_out")
RESERVED = {*SETTINGS, MONITOR, TOTAL, "takedown", "pretrain", "sft", "reward", "dpo", "ppo", "grpo"}
LAYOUT = "A recipe is `stages:` and then a list such as `- gopher` or `- gopher: {min_words: 20}`."


def read_recipe(path: Path) -> tuple[dict[str, dict[str, Any]], dict[str, Any]]:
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
