"""The service's records in OUT/service/. Each is a file of its own, so writers never undo each other."""

from dataclasses import dataclass
from typing import Any

from upath import UPath

from core import storage
from core.formats import versions

FORMAT_VERSION = 1
FOLDER = "service"


@dataclass(frozen=True)
class Records:
    """A record's name is its path in the folder, less `.json`."""

    root: UPath

    def path(self, name: str) -> UPath:
        return self.root / FOLDER / f"{name}.json"

    def read(self, name: str) -> dict[str, Any] | None:
        record = versions.read_record(self.path(name), FORMAT_VERSION)
        if not isinstance(record, dict):
            return None
        record.pop("format_version", None)
        return record

    def write(self, name: str, values: dict[str, Any]) -> None:
        storage.write_json(self.path(name), {"format_version": FORMAT_VERSION, **values})

    def names(self, kind: str) -> list[str]:
        """Of the records in the folder `kind`, sorted."""
        files = storage.sizes_under(self.root / FOLDER, kind)
        return sorted(
            file.removeprefix(f"{kind}/").removesuffix(".json") for file in files if file.endswith(".json")
        )
