"""Every stored format has a version, and one that a later crawlmill wrote is refused."""

from typing import Any

from upath import UPath

from core import storage
from core.errors import CrawlmillError, UsageError


def refuse_newer(place: object, found: object, ours: int, failure: type[CrawlmillError] = UsageError) -> None:
    if isinstance(found, int) and found > ours:
        raise failure(
            f"{place} has format {found}, from a newer crawlmill. This one reads up to {ours}. Upgrade it."
        )


def read_record(path: UPath, ours: int) -> Any:
    """A JSON file with a `format_version`, or None if it is absent or damaged."""
    values = storage.read_json(path)
    if isinstance(values, dict):
        refuse_newer(path, values.get("format_version"), ours)
    return values
