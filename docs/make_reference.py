"""Write recipe-reference.md from the types of the settings and the stages' reasons: `make docs`."""

import inspect
import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from core.config import Settings
from core.formats.monitor import MonitorSettings
from pipeline.recipes.catalog import OPTIONAL, SETTINGS, STAGES
from pipeline.recipes.recipe import load_recipe
from pipeline.recipes.recipe_file import BUILT_IN, MONITOR
from pipeline.sources.read import READ_REASONS
from pipeline.stage import Reason
from pipeline.steps.rows import FAULTS

Schema = dict[str, Any]

PAGE = Path(__file__).with_name("recipe-reference.md")
SECTIONS: dict[str, type[Settings]] = {**SETTINGS, MONITOR: MonitorSettings}
DEFAULT_RECIPE = "llama3"
EXPLAINED_IN = {
    "inputs.md": "read",
    "safety-filters.md": "url sites dirty_words pii",
    "opt-outs.md": "opt_out robots",
    "extraction.md": "extract",
    "content-filters.md": "strip_urls ngram_coverage token_kl refinedweb",
    "languages.md": "language",
    "dedup.md": "url_dedup line_dedup minhash incremental_dedup paragraph_dedup semantic_dedup",
    "classifiers.md": "domain quality top_fraction",
    "rules.md": "repetition gopher c4 fineweb",
    "decontamination.md": "decontaminate",
    "mixing.md": "mix tokenize",
    "monitoring.md": MONITOR,
}
SUMMARIES = {  # the other stages are described by their modules' docstrings
    "read": "Read the inputs' records, and drop those that are no page or text.",
    "extract": "Reduce each page to its main text, and mark its lines as prose, code, formula or table.",
    "mix": "Decide how often each kept document goes into the training tokens.",
    "tokenize": "Turn the documents into shuffled shards of token ids.",
    MONITOR: "Raise an alarm at an unusual yield. This key stands beside `stages`, and not in it.",
}
INTRODUCTION = f"""\
<!-- Do not edit: `make docs` writes this page from the source. -->
# Recipe reference

Every setting and drop reason of [a recipe](recipes.md). Write a setting below its stage in the recipe's file,
or as `--set STAGE.KEY=VALUE`. `null` turns a threshold off. Where the default recipe, `{DEFAULT_RECIPE}`,
departs from a default, both are given. A rule such as `gopher_words < min_words` holds a column of
[the ledger](run-folder.md#ledger) to a setting. Training has [its own settings](training-settings.md).
"""
TYPES = {"boolean": "`true` or `false`", "string": "text", "null": "`null`"}
BOUNDS = {"minimum": "≥", "exclusiveMinimum": ">", "maximum": "≤", "exclusiveMaximum": "<"}


@dataclass(frozen=True)
class Setting:
    key: str  # dotted, with NAME where the user chooses one
    values: str
    default: Any
    description: str


def settings_of(section: str) -> list[Setting]:
    schema = SECTIONS[section].model_json_schema()
    return list(_settings(schema, schema.get("$defs", {}), ""))


def _settings(schema: Schema, definitions: Schema, prefix: str) -> Iterator[Setting]:
    for name, field in schema["properties"].items():
        description = field.get("description", "").removesuffix("; null turns the rule off")
        yield Setting(prefix + name, _values(field), field["default"], description)
        for option in field.get("anyOf", [field]):
            step, group = (
                (".", option) if "$ref" in option else (".NAME.", option.get("additionalProperties"))
            )
            if group and "$ref" in group:
                nested = definitions[group["$ref"].rpartition("/")[2]]
                yield from _settings(nested, definitions, prefix + name + step)


def _values(field: Schema) -> str:
    match field:
        case {"anyOf": options}:
            return ", or ".join(map(_values, options))
        case {"$ref": _}:
            return "the keys below"
        case {"const": choice}:
            return f"`{choice}`"
        case {"enum": choices}:
            return ", ".join(f"`{choice}`" for choice in choices)
        case {"prefixItems": items}:
            return f"[{', '.join(map(_values, items))}]"
        case {"items": item}:
            return f"list of {_values(item)}"
        case {"additionalProperties": value}:
            return f"for each name, {_values(value)}"
        case {"format": "path"}:
            return "path"
        case {"type": "integer" | "number" as kind}:
            bounds = [f"{sign} {_number(field[key])}" for key, sign in BOUNDS.items() if key in field]
            return f"{kind} {' and '.join(bounds)}".strip()
    return TYPES[field["type"]]


def _number(value: float) -> str:
    whole = int(value)
    return f"2^{whole.bit_length() - 1}" if whole >= 1 << 20 and whole.bit_count() == 1 else f"{value:,}"


def _as_typed(value: Any) -> str:
    return "`" + json.dumps(value).replace('"', "") + "`"


def _sentence(text: str) -> str:
    return text[:1].upper() + text[1:]


def _table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> list[str]:
    lines = ["| " + " | ".join(cell.replace("|", r"\|") for cell in row) + " |" for row in rows]
    return [f"| {' | '.join(header)} |", "|---" * len(header) + "|", *lines, ""] if lines else []


def _setting_row(setting: Setting, departures: dict[str, Any]) -> list[str]:
    default = _as_typed(setting.default)
    if setting.key in departures:
        default += f"; `{DEFAULT_RECIPE}`: {_as_typed(departures[setting.key])}"
    return [f"`{setting.key}`", setting.values, default, _sentence(setting.description)]


def _reason_row(reason: Reason) -> list[str]:
    rule = f"{reason.measure} {reason.drops_if} {reason.setting}" if reason.has_threshold else reason.setting
    return [f"`{reason.name}`", reason.meaning, f"`{rule}`" if rule else ""]


def _section(name: str, recipes: dict[str, dict[str, Any]]) -> list[str]:
    summary = SUMMARIES.get(name) or inspect.getdoc(inspect.getmodule(STAGES[name])) or ""
    page = next(page for page, names in EXPLAINED_IN.items() if name in names.split())
    title = PAGE.with_name(page).read_text(encoding="utf-8").partition("\n")[0].removeprefix("# ")
    lines = [f"## {name}", "", f"{summary.splitlines()[0]} See [{title}]({page})."]
    if holders := [f"`{recipe}`" for recipe, stages in recipes.items() if name in stages]:
        lines.append(f"In {'every recipe' if len(holders) == len(recipes) else ', '.join(holders)}.")
    if name in OPTIONAL:
        lines.append("`--set` on one of its settings adds it to a recipe that lacks it.")
    plain, chosen = SECTIONS[name]().model_dump(mode="json"), recipes[DEFAULT_RECIPE].get(name, {})
    departures = {key: value for key, value in chosen.items() if value != plain[key]}
    settings = [_setting_row(setting, departures) for setting in settings_of(name)]
    reasons = READ_REASONS if name == "read" else STAGES[name].reasons if name in STAGES else ()
    return [
        *lines,
        "",
        *_table(["Setting", "Values", "Default", "Meaning"], settings),
        *_table(["Drop reason", "Meaning", "Rule or setting"], map(_reason_row, reasons)),
    ]


def reference() -> str:
    recipes = {name: load_recipe(name).resolved() for name in sorted(BUILT_IN)}
    lines = [INTRODUCTION, " · ".join(f"[{name}](#{name})" for name in SECTIONS), ""]
    for name in SECTIONS:
        lines += _section(name, recipes)
    lines += ["## Any stage", "", "See [pages that crash or hang](cluster.md#pages-that-crash-or-hang).", ""]
    return "\n".join(lines + _table(["Drop reason", "Meaning"], (_reason_row(fault)[:2] for fault in FAULTS)))


if __name__ == "__main__":
    PAGE.write_text(reference(), encoding="utf-8")
