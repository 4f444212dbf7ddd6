"""Typed settings that refuse unknown keys and name the nearest known one."""

import difflib
import os
import reprlib
from collections.abc import Iterable
from pathlib import Path
from typing import Any, Self

import pydantic

from core.console import without_controls
from core.errors import UsageError


def unknown_name(what: str, name: str, known: Iterable[str]) -> str:
    """A message for a mistyped name."""
    choices = sorted(known)
    nearest = difflib.get_close_matches(name.lower(), choices, n=1)
    guess = f" Did you mean '{nearest[0]}'?" if nearest else ""
    return without_controls(f"unknown {what} '{name}'.{guess} Known: {', '.join(choices) or 'none'}.")


def user_path(typed: str | Path) -> Path:
    """With `~` expanded. An unknown user's stays as typed, and so is reported as a missing file."""
    return Path(os.path.expanduser(typed))  # noqa: PTH111  (pathlib's would raise)


def printable(name: str) -> str:
    """A name on disk need not be UTF-8."""
    return os.fsencode(name).decode(errors="backslashreplace")


def listed(value: Any) -> Any:
    """A validator for a list, of which people may give one item alone."""
    return [value] if isinstance(value, str) else value


class Settings(pydantic.BaseModel):
    """Base of every group of settings."""

    model_config = pydantic.ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)

    @pydantic.model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, values: Any) -> Any:
        if isinstance(values, dict):
            for key in values:
                if key not in cls.model_fields:
                    raise ValueError(unknown_name("setting", str(key), cls.model_fields))
        return values

    @classmethod
    def parse(cls, values: Any, where: str) -> Self:
        """Validate a user's values; `where` is the dotted name that they stand under."""
        try:
            return cls.model_validate(values)
        except pydantic.ValidationError as error:
            first = error.errors()[0]
            key = ".".join([where, *(str(step) for step in first["loc"])])
            cause = first["msg"].removeprefix("Value error, ")
            given = "" if isinstance(first["input"], dict) else f" (got {reprlib.repr(first['input'])})"
            raise UsageError(f"{key}: {cause}{given}") from None
