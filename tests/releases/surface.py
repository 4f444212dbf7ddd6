"""The public surface as the code has it, one fact a line. `python -m tests.releases.surface` records it."""

import argparse
import importlib
import inspect
import json
import re
import sys
import tomllib
import typing
from pathlib import Path

import pydantic
from pydantic_core import to_jsonable_python

import crawlmill
from crawlmill.cli import build_parser
from crawlmill.shadowing import PACKAGES
from dashboard import app, prometheus
from dashboard.catalog import Catalog
from dashboard.guards import Guard
from flows.scheduled.config import ServiceConfig
from pipeline.recipes import catalog, recipe
from pipeline.sources import file_systems
from tests.releases.formats import ROOT
from training.config import presets, rl_settings

RECORDED = Path(__file__).with_name("surface.txt")
REQUIRES = ": requires "  # the one kind of fact that may go, and may not come
INTERNAL_VARIABLES = {"DOCUMENT", "USER_HOME", "SOCKETS", "PREFECT_FOLDER", "PREFECT_PORT"}


def shown(value):
    return json.dumps(to_jsonable_python(value), ensure_ascii=False)


def parameters(owner, function):
    listed = [one for one in inspect.signature(function).parameters.values() if one.name != "self"]
    yield f"{owner}: callable"
    for place, one in enumerate(listed, 1):
        yield f"{owner}: {one.name}" + ("" if one.kind is one.KEYWORD_ONLY else f" at {place}")
        yield owner + (REQUIRES + one.name if one.default is one.empty else f": {one.name} = {one.default!r}")


def python():
    for name in crawlmill.__all__:
        owner, thing = f"python crawlmill.{name}", getattr(crawlmill, name)
        if inspect.isfunction(thing):
            yield from parameters(owner, thing)
        elif issubclass(thing, Exception):
            yield from (f"{owner}: is a {base.__name__}" for base in thing.__mro__[1:-2])
            yield f"{owner}: exit code {thing.exit_code}"
    yield from parameters("python crawlmill.TokenDataset", crawlmill.TokenDataset.__init__)
    yield from parameters("python crawlmill.TokenDataset.position", crawlmill.TokenDataset.position)
    yield from parameters("python crawlmill.Report.to_json", crawlmill.Report.to_json)
    for key, field, _ in fields(crawlmill.Report):
        yield f"python crawlmill.Report: {key}" + (f", in JSON {field.alias}" if field.alias else "")
    for module, name in re.findall(r"entrypoint: (.+)\.(\w+)", (ROOT / "prefect.yaml").read_text()):
        yield from parameters(
            f"deployment {module}.{name}", getattr(importlib.import_module(module), name).fn
        )


def flags(parser, owner="command crawlmill"):
    yield f"{owner}: exists"
    places = [action for action in parser._actions if not action.option_strings]
    for action in parser._actions:
        if isinstance(action, argparse._SubParsersAction):
            for name, command in action.choices.items():
                yield from flags(command, f"{owner} {name}")
        elif not isinstance(action, argparse._HelpAction):
            for name in action.option_strings or [f"argument {places.index(action) + 1}"]:
                yield from flag(owner, name, action)


def flag(owner, name, action):
    yield f"{owner}: {name}" + ("" if action.nargs == 0 else " VALUE")
    if action.required:
        yield owner + REQUIRES + name
    if action.nargs in ("+", "*"):
        yield f"{owner}: {name} takes several"
    if isinstance(action, argparse._AppendAction | argparse._ExtendAction):
        yield f"{owner}: {name} may be repeated"
    if action.nargs != 0 and action.default not in (None, [], argparse.SUPPRESS):
        yield f"{owner}: {name} = {shown(action.default)}"
    yield from (f"{owner}: {name} takes {choice}" for choice in action.choices or ())


def parts_of(annotation):
    yield annotation
    for inner in typing.get_args(annotation):
        yield from parts_of(inner)


def fields(model, prefix=""):
    """Each dotted key, nested ones too, with its field and whether it has keys below it."""
    for name, field in model.model_fields.items():
        parts = filter(inspect.isclass, parts_of(field.annotation))
        nested = [part for part in parts if issubclass(part, pydantic.BaseModel)]
        yield prefix + name, field, bool(nested)
        for inner in nested:
            yield from fields(inner, f"{prefix}{name}.")


def keys(title, model):
    for key, field, is_nested in fields(model):
        parent, _, name = f"{title}.{key}".rpartition(".")
        yield f"{parent}: {name}"
        if field.is_required():
            yield parent + REQUIRES + name
        elif not is_nested and (default := field.get_default(call_default_factory=True)) is not None:
            yield f"{parent}: {name} = {shown(default)}"
        for part in parts_of(field.annotation):
            if typing.get_origin(part) is typing.Literal:
                yield from (f"{parent}: {name} takes {choice}" for choice in typing.get_args(part))


def configs():
    for name, model in {**catalog.SETTINGS, recipe.MONITOR: recipe.MonitorSettings}.items():
        yield f"recipe {name}: exists"
        yield from keys(f"recipe {name}", model)
    for name, stage in catalog.STAGES.items():
        yield from (f"recipe {name}: drops as {reason.name}" for reason in stage.reasons)
    for name, model in {**presets.SETTINGS, "sample": rl_settings.SampleSettings}.items():
        yield from keys(f"training {name}", model)
    yield from keys("service config", ServiceConfig)
    yield from (f"built-in recipe: {name}" for name in recipe.BUILT_IN)
    yield from (f"built-in preset: {name}" for name in presets.BUILT_IN)


def environment():
    source = "".join(path.read_text() for package in PACKAGES for path in (ROOT / package).rglob("*.py"))
    names = set(re.findall(r'"CRAWLMILL_([A-Z_]+)"', source)) - INTERNAL_VARIABLES
    of_mirror = re.findall(r'"([A-Z_]{4,})"', inspect.getsource(file_systems))
    names |= {f"MIRROR_{name}" for name in of_mirror if not name.startswith("AWS_")}
    yield from (f"environment: CRAWLMILL_{name}" for name in names)
    extras = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"]
    yield from (f"extra: {name}" for name in extras.keys() - {"dev"})


def routes():
    yield from (f"route {path}: page" for path in app.VIEWS)
    for path, methods in app.create_app(Catalog([]), Guard()).openapi()["paths"].items():
        yield from (f"route {path}: {method.upper()}" for method in methods)
        for one in methods["get"].get("parameters", ()):
            name, schema = one["name"], one["schema"]
            yield f"route {path}: {name}"
            yield from (f"route {path}: {name} takes {choice}" for choice in schema.get("enum", ()))
            if one["required"]:
                yield f"route {path}{REQUIRES}{name}"
    for name, (_, *labels) in prometheus.GAUGES.items():
        yield f"metric crawlmill_{name}: by {', '.join(['run', *labels])}"


def present():
    return {*python(), *flags(build_parser()), *configs(), *environment(), *routes()}


def broken(recorded, now):
    """What would stop a script that worked: a fact that is gone, or a new demand by something old."""
    old = {line.partition(": ")[0] for line in recorded}
    gone = [f"gone: {line}" for line in recorded - now if REQUIRES not in line]
    demands = [line for line in now - recorded if REQUIRES in line and line.partition(": ")[0] in old]
    return sorted([*gone, *(f"new: {line}" for line in demands)])


def recorded():
    return set(RECORDED.read_text("utf-8").splitlines())


if __name__ == "__main__":
    now = present()
    if RECORDED.exists() and (faults := broken(recorded(), now)):
        sys.exit("\n".join([*faults, "These break a promise, so nothing was recorded."]))
    RECORDED.write_text("".join(f"{line}\n" for line in sorted(now)), "utf-8")
