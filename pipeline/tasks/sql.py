"""DuckDB for a task: one thread, bounded memory, and no download."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import duckdb

MEMORY = "256MB"  # it spills to disk past this


@contextmanager
def database() -> Iterator["duckdb.DuckDBPyConnection"]:
    import duckdb

    with tempfile.TemporaryDirectory(prefix="crawlmill-") as spill:
        config: dict[str, str | bool | int | float | list[str]] = {
            "threads": 1,
            "memory_limit": MEMORY,
            "temp_directory": spill,
            "preserve_insertion_order": False,
            "autoinstall_known_extensions": False,
        }
        with duckdb.connect(config=config) as connection:
            yield connection.execute("SET enable_progress_bar = false")
