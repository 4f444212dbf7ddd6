"""The service's records in OUT/service/. Each is a file of its own, so writers never undo each other."""

from dataclasses import dataclass
from typing import Any

from upath import UPath

from core import storage
from core.errors import UsageError

FORMAT_VERSION = 1
FOLDER = "service"


@dataclass(frozen=True)
class Records:
    """A record's name is its path in the folder, less `.json`."""

    root: UPath

    def path(self, name: str) -> UPath:
        return self.root / FOLDER / f"{name}.json"

    def read(self, name: str) -> dict[str, Any] | None:
        record = storage.read_json(self.path(name))
        if not isinstance(record, dict):
            return None
        if record.pop("format_version", FORMAT_VERSION) > FORMAT_VERSION:
            raise UsageError(f"{self.path(name)} was written by a newer crawlmill. Upgrade this one.")
        return record

    def write(self, name: str, values: dict[str, Any]) -> None:
        storage.write_json(self.path(name), {"format_version": FORMAT_VERSION, **values})

    def names(self, kind: str) -> list[str]:
        """Of the records in the folder `kind`, sorted."""
        files = storage.sizes_under(self.root / FOLDER, kind)
        return sorted(
            file.removeprefix(f"{kind}/").removesuffix(".json") for file in files if file.endswith(".json")
        )
