"""The ledger's index: every URL, sorted by site, and each site's funnel."""

from itertools import chain

import pyarrow as pa

from core.formats.ledger import index_path
from core.urls import url_keys
from pipeline.insights.aggregates import AMOUNTS, SLICES, Aggregates, funnel_rows, sums
from pipeline.tasks.attempt import Attempt
from pipeline.tasks.pieces import Piece, publish_parquet, read_batches, write_piece
from pipeline.tasks.sql import database

ROWS_IN_A_GROUP = 16_384  # what one look-up reads


def index_rows(ledger: pa.Table) -> pa.Table:
    rows = funnel_rows(ledger).append_column("id", ledger["id"]).append_column("url", ledger["url"])
    rows = rows.filter(ledger["url"].is_valid())
    keys = url_keys(rows["url"].combine_chunks())
    return pa.table([*keys.columns, *rows.columns], [*keys.column_names, *rows.column_names])


def write_partition(
    attempt: Attempt, shared: tuple[Aggregates, pa.Schema], item: tuple[int, list[Piece]]
) -> tuple[list[dict], Piece]:
    """Gives the files' entries, and the funnels of the partition's largest sites."""
    (aggregates, schema), (first_key, pieces) = shared, item
    slices = ", ".join(SLICES)
    queries = {
        "pages": f"SELECT key, page, id, url, {slices} FROM pages ORDER BY key, page, id",
        "sites": "FROM rows ORDER BY ALL",
    }
    entries = []
    with database() as sql:
        sql.register(
            "incoming", pa.RecordBatchReader.from_batches(schema, read_batches(attempt.root, pieces))
        )
        sql.execute("CREATE TABLE pages AS FROM incoming")
        sql.execute(
            f"""CREATE TABLE rows AS
            SELECT key, site, {slices}, kept, {sums(*AMOUNTS)} FROM pages GROUP BY ALL"""
        )
        for kind, query in queries.items():
            reader = sql.sql(query).to_arrow_reader(ROWS_IN_A_GROUP)
            tables = chain([reader.schema.empty_table()], map(pa.table, reader))
            entries.append(publish_parquet(attempt, index_path(kind, first_key), tables))
        largest = sql.sql(aggregates.queries["sites"]).to_arrow_table()
    attempt.advance(entries[0]["rows"])
    return entries, write_piece(attempt, "sites", [largest])
