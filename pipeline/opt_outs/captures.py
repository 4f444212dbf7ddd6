"""The captures of robots.txt and tdmrep.json among a file's records."""

from collections.abc import Iterable

import pyarrow as pa

from pipeline.sources.records import Record

SCHEMA = pa.schema({"url": pa.string(), "date": pa.timestamp("us", "UTC"), "body": pa.large_binary()})


def captures_in(records: Iterable[Record]) -> pa.RecordBatch:
    """A 404 has no date: it shows that the site was asked, but lifts no rules that another capture has."""
    rows = [
        {"url": one.url, "date": None if one.reason == "http_status" else one.date, "body": one.site_file}
        for one in records
        if one.site_file is not None
    ]
    return pa.RecordBatch.from_pylist(rows, SCHEMA)
