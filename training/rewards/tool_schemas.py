"""Check a call's arguments against a JSON schema, in bounded time and without fetching anything."""

from collections.abc import Iterator
from typing import Any

import jsonschema
import referencing
import regex
from referencing.exceptions import Unresolvable
from referencing.jsonschema import DRAFT202012

from core.user_files.bad_rows import BadRow

MAX_ARGUMENT_DEPTH = 8  # the time that a recursive schema takes can double with each level
MAX_SCHEMA_DEPTH = 32
PATTERN_SECONDS = 0.1


def _pattern(validator: Any, pattern: str, value: Any, schema: Any) -> Iterator[jsonschema.ValidationError]:
    if isinstance(value, str) and not regex.search(pattern, value, timeout=PATTERN_SECONDS):
        yield jsonschema.ValidationError(f"{value!r} does not match {pattern!r}")


_Validator = jsonschema.validators.extend(jsonschema.Draft202012Validator, {"pattern": _pattern})


def checked_schema(schema: Any, tool: str) -> dict[str, Any]:
    where = f"the `parameters` of the tool {tool[:40]!r}"
    if not isinstance(schema, dict) or len(levels := _levels(schema)) > MAX_SCHEMA_DEPTH:
        raise BadRow(f"{where} are not a JSON schema of at most {MAX_SCHEMA_DEPTH} levels")
    try:
        _Validator.check_schema(schema)
    except jsonschema.SchemaError as error:
        raise BadRow(f"{where} are not a JSON schema: {error.message[:200]}") from None
    if not schema.keys().isdisjoint(("type", "properties", "$ref", "anyOf", "oneOf", "allOf")) or not schema:
        resolver = referencing.Registry().resolver_with_root(DRAFT202012.create_resource(schema))
    else:
        raise BadRow(f"{where} are not a JSON schema: they have no `type` and no `properties`")
    for part in (part for level in levels for part in level if isinstance(part, dict)):
        # Each of these would take a model's text past `_pattern`.
        if "patternProperties" in part or ("$schema" in part and part is not schema):
            raise BadRow(f"{where} use `patternProperties` or an inner `$schema`, which are not supported")
        if isinstance(reference := part.get("$ref", part.get("$dynamicRef")), str):
            try:
                resolver.lookup(reference)
            except (Unresolvable, ValueError, TypeError):
                raise BadRow(f"{where} refer to {reference[:80]!r}, which is not a part of them") from None
    return {key: value for key, value in schema.items() if key != "$schema"}


def fault_of(arguments: dict[str, Any], schema: dict[str, Any]) -> str | None:
    if len(_levels(arguments)) > MAX_ARGUMENT_DEPTH:
        return "the arguments are nested too deeply"
    try:
        error = next(_Validator(schema, registry=referencing.Registry()).iter_errors(arguments), None)
    except (TimeoutError, RecursionError, Unresolvable):
        return "the arguments cannot be checked"
    return None if error is None else f"{error.json_path}: {error.message}"


def _levels(value: Any) -> list[list[Any]]:
    """The objects and lists at each depth."""
    levels, level = [], [value]
    while level := [part for part in level if isinstance(part, dict | list)]:
        levels.append(level)
        level = [inner for part in level for inner in (part.values() if isinstance(part, dict) else part)]
    return levels
