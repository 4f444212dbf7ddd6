"""Find records in a finished run, reading only the row groups that can hold them."""

import functools
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from upath import UPath

from core import storage
from core.errors import RunError
from core.formats.insights import table_path
from core.urls import keys_of

DOCUMENTS, LEDGER, INDEX = "documents", "ledger", "index"

Row = dict[str, Any]


def index_path(kind: str, first_key: int) -> str:
    """`kind` is pages or sites."""
    return f"{INDEX}/{kind}-{first_key:016x}.parquet"


def own_twin(row: Row) -> str | None:
    """The id of the row's twin, unless that is in another run, whose ids may equal this one's."""
    return None if row.get("twin_run") else row["twin"]


class Ledger:
    def __init__(self, root: UPath, confined: bool = False) -> None:
        """`confined` follows no link out of the folder."""
        self.root = root
        self.confined = confined

    def table(self, name: str) -> pa.Table:
        """One of the small tables in insights/."""
        with self._open(table_path(name)) as file:
            return file.read(use_threads=False)

    def find(self, wanted: str, most: int) -> list[Row]:
        """The records with just this URL, or else with another spelling of it, or else with this id."""
        _, key, page = keys_of(wanted)
        ids: list[str] = []
        others: list[str] = []
        for table in self._indexed("pages", key, page, ["key", "page", "id", "url"]):
            ids += table["id"].filter(pc.equal(table["url"], wanted))[:most].to_pylist()
            others = others or table["id"][:most].to_pylist()
            if len(ids) >= most:
                break
        return self.by_id(ids[:most] or others or [wanted])

    def by_id(self, ids: Iterable[str], folder: str = LEDGER, columns: list[str] | None = None) -> list[Row]:
        """In the order of their ids. `folder` may be DOCUMENTS too."""
        firsts, paths = self._files[LEDGER]
        by_file = defaultdict(list)
        for wanted in sorted(set(ids)):
            if at := bisect_right(firsts, wanted):
                by_file[folder + paths[at - 1].removeprefix(LEDGER)].append(wanted)
        return [
            row
            for path, wanted in by_file.items()
            for table in self._scan(path, {"id": wanted}, columns)
            for row in table.to_pylist()
        ]

    def twins_of(self, rows: Iterable[Row]) -> dict[str, Row]:
        """By id."""
        return {twin["id"]: twin for twin in self.by_id(filter(None, map(own_twin, rows)))}

    def site_counts(self, site: str) -> pa.Table:
        """The rows of the funnel for one site. Empty if it has no record."""
        key = keys_of(site)[1]
        with self._open(self._index_file("sites", key)) as file:
            empty = file.schema_arrow.empty_table()
        return pa.concat_tables([empty, *self._indexed("sites", key)])

    def site_pages(self, site: str, most: int) -> list[Row]:
        """Some of a site's pages, as good as random."""
        return _first(self._indexed("pages", keys_of(site)[1]), most, ["key", "page"])

    def site_ids(self, site: str, most: int, equal: dict[str, str | None]) -> list[str]:
        """Of some of the site's pages whose columns have these values."""
        wanted = pc.scalar(True)
        for name, value in equal.items():
            wanted &= pc.field(name).is_null() if value is None else pc.field(name) == value
        tables = self._indexed("pages", keys_of(site)[1], columns=["key", "id", *equal])
        return [row["id"] for row in _first((table.filter(wanted) for table in tables), most, [])]

    def excerpts(self, ids: Iterable[str | None]) -> dict[str, Row]:
        """Of those documents that are in the run's sample."""
        tables = self._scan(table_path("excerpts"), {"id": sorted(set(filter(None, ids)))})
        return {row["id"]: row for table in tables for row in table.to_pylist()}

    @functools.cached_property
    def _files(self) -> dict[str, tuple[list[str], list[str]]]:
        """By folder, each file's first id or key, in order, and its path."""
        files, found = self.table("files"), {}
        for folder in (LEDGER, INDEX):
            own = files.filter(pc.starts_with(files["path"], folder))
            found[folder] = own["first"].to_pylist(), own["path"].to_pylist()
        return found

    def _indexed(
        self, kind: str, key: int, page: int | None = None, columns: list[str] | None = None
    ) -> Iterator[pa.Table]:
        among = {"key": [key]} | ({} if page is None else {"page": [page]})
        return self._scan(self._index_file(kind, key), among, columns)

    def _index_file(self, kind: str, key: int) -> str:
        firsts = self._files[INDEX][0]
        return index_path(kind, int(firsts[bisect_right(firsts, f"{key:016x}") - 1], 16))

    def _scan(
        self, path: str, among: dict[str, list[Any]], columns: list[str] | None = None
    ) -> Iterator[pa.Table]:
        """The rows whose columns have these sorted values. The file is sorted too, so statistics tell."""
        with self._open(path) as file:
            names, footer = file.schema.names, file.metadata
            for number in range(footer.num_row_groups):
                group = footer.row_group(number)
                if all(_may_hold(group.column(names.index(n)), values) for n, values in among.items()):
                    table = file.read_row_group(number, columns, use_threads=False)
                    for name, values in among.items():
                        table = table.filter(pc.is_in(table[name], pa.array(values)))
                    if len(table):
                        yield table

    @contextmanager
    def _open(self, path: str) -> Iterator[pq.ParquetFile]:
        try:
            file = storage.inside(self.root, path) if self.confined else self.root / path
            with file.open("rb") as stream:
                yield pq.ParquetFile(stream)
        except (OSError, ValueError, KeyError, pa.ArrowException) as error:
            state = "is missing" if isinstance(error, FileNotFoundError) else "is damaged"
            raise RunError(
                f"{path} {state} in {self.root}. Delete {path.split('/')[0]}/ and repeat the run's command."
            ) from None


def _may_hold(column: pq.ColumnChunkMetaData, values: list[Any]) -> bool:
    known = column.statistics
    if not (known and known.has_min_max):
        return False
    return bisect_left(values, known.min) < bisect_right(values, known.max)


def _first(tables: Iterator[pa.Table], most: int, without: list[str]) -> list[Row]:
    rows: list[Row] = []
    while len(rows) < most and (table := next(tables, None)) is not None:
        rows += table.drop_columns(without)[: most - len(rows)].to_pylist()
    return rows
