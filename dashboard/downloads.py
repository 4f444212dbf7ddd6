"""The views' tables as CSV, in which crawled text cannot become a formula."""

import csv
import io
import re
from collections.abc import Iterable, Sequence
from typing import Any

from dashboard.queries import Row
from dashboard.views.yields import UNITS

# A spreadsheet set to another separator starts a cell after each of these, whatever the quotes say.
_FORMULA_START = re.compile(r"""(?:\A|(?<=[;\t\r\n]))(?=[ "\ufeff\u00a0]*+[=+\-@＝＋－＠])|\A(?=[\t\r\n])""")

Table = tuple[Sequence[str], Iterable[Sequence[Any]]]


def to_csv(table: Table) -> bytes:
    """With a byte order mark, by which Excel knows UTF-8."""
    header, rows = table
    text = io.StringIO()
    writer = csv.writer(text, quoting=csv.QUOTE_NONNUMERIC)
    writer.writerow(header)
    writer.writerows([_FORMULA_START.sub("'", c) if isinstance(c, str) else c for c in row] for row in rows)
    return text.getvalue().encode("utf-8-sig")


def yield_table(funnel: Row, by: str) -> Table:
    if by != "reason":
        header = [by, *(f"{unit}_{side}" for side in ("in", "kept") for unit in UNITS)]
        return header, ([row["name"], *row["in"].values(), *row["kept"].values()] for row in funnel["by"][by])
    drops = [
        [stage["name"], reason["name"], *reason["dropped"].values()]
        for stage in funnel["stages"]
        for reason in stage["reasons"]
    ]
    return ["stage", "reason", *UNITS], [*drops, [None, None, *funnel["kept"].values()]]


def samples_table(samples: Row) -> Table:
    header = ["id", "url", "stage", "reason", "value", "language", "domain", "text"]
    return header, ([document[name] for name in header] for document in samples["documents"])


def lines_table(lines: Row) -> Table:
    return ["line", "removed"], ([row["line"], row["removed"]] for row in lines["lines"])
