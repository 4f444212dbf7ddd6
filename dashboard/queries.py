"""DuckDB over the tables of a run. It is handed them, and can open no file by itself."""

import functools
from typing import Any

import duckdb
import pyarrow as pa

from core.errors import CrawlmillError
from core.object_store import FAILURES

Row = dict[str, Any]
# What a folder can raise that has been damaged, or is being written.
DAMAGE = (CrawlmillError, *FAILURES, ValueError, KeyError, TypeError, pa.ArrowException, duckdb.Error)


@functools.cache
def _database() -> duckdb.DuckDBPyConnection:
    database = duckdb.connect(
        config={
            "threads": 2,
            "memory_limit": "400MB",
            "temp_directory": "",
            "autoinstall_known_extensions": False,
            "autoload_known_extensions": False,
            "python_enable_replacements": False,
        }
    )
    return database.execute("SET enable_external_access = false; SET lock_configuration = true")


def select(query: str, values: Row | None = None, /, **tables: pa.Table) -> pa.Table:
    """Whatever comes from a request or a page goes into `values`, and never into `query`."""
    with _database().cursor() as cursor:
        for name, table in tables.items():
            cursor.register(name, table)
        return cursor.sql(query, params=values).to_arrow_table()


def rows(query: str, values: Row | None = None, /, **tables: pa.Table) -> list[Row]:
    return select(query, values, **tables).to_pylist()


def plain_cause(error: Exception) -> str:
    if isinstance(error, CrawlmillError):
        return str(error)
    if isinstance(error, OSError):
        return f"a file of this run cannot be read: {error.strerror or error}."
    return (
        f"this run's files are damaged, or were replaced just now ({type(error).__name__}). "
        "Repeat its command to write them again."
    )
