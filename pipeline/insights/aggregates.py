"""The small tables: each part's own, and the queries that merge any number of them into one."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from core.formats.insights import DROPPED_ANYWAY
from core.hashing import hash_strings, scramble
from pipeline.insights.excerpts import has_excerpt
from pipeline.insights.rules import Rule, measured, own_measures
from pipeline.tasks.sql import database

SLICES = ["stage", "reason", "language", "domain"]
AMOUNTS = ["documents", "size", "text_bytes", "unextracted_size", "tokens"]
SITES_LISTED, LINES_LISTED = 1000, 500
SAMPLES_OF_A_SLICE = 2
NO_EXCERPT = 1 << 62  # added to the draw of a document whose text is not kept, so that it comes last

_TEXT, _COUNT, _REAL = pa.string(), pa.int64(), pa.float64()
_HISTOGRAM = {"setting": _TEXT, "bin": _REAL, "fate": _TEXT, "documents": _COUNT, "text_bytes": _COUNT}
_NEIGHBOUR = {"setting": _TEXT, "bin": _REAL, "value": _REAL, "id": _TEXT, "draw": _COUNT}


def sums(*columns: str) -> str:
    return ", ".join(f"sum({name})::BIGINT AS {name}" for name in columns)


def funnel_rows(ledger: pa.Table) -> pa.Table:
    """`unextracted_size` is of pages that were dropped before anyone could know how much text they have."""
    is_page = pc.not_equal(ledger["stage"], "read").fill_null(True)
    return (
        ledger.select([*SLICES, "size", "text_bytes", "tokens"])
        .append_column("kept", ledger["reason"].is_null())
        .append_column("documents", pa.repeat(1, len(ledger)))
        .append_column(
            "unextracted_size",
            pc.if_else(pc.and_(is_page, ledger["text_bytes"].is_null()), ledger["size"], 0),
        )
    )


@dataclass(frozen=True)
class Aggregates:
    rules: Sequence[Rule]
    samples: int
    seed: int
    excerpt_one_in: int

    @property
    def queries(self) -> dict[str, str]:
        """Each reads `rows`, and gives rows that it could read again."""
        slices = ", ".join(SLICES)
        return {
            "funnel": f"SELECT {slices}, kept, {sums(*AMOUNTS)} FROM rows GROUP BY ALL",
            "sites": f"""SELECT key, site, language, domain, kept, {sums(*AMOUNTS)} FROM rows WHERE key IN (
                SELECT key FROM rows GROUP BY key ORDER BY sum(documents) DESC, key LIMIT {SITES_LISTED}
            ) GROUP BY ALL""",
            "histograms": f"""SELECT setting, bin, fate, {sums("documents", "text_bytes")}
                FROM rows GROUP BY ALL""",
            "neighbours": """FROM rows QUALIFY
                row_number() OVER (PARTITION BY setting, bin ORDER BY value, draw) = 1 OR
                row_number() OVER (PARTITION BY setting, bin ORDER BY value DESC, draw DESC) = 1""",
            "samples": f"""FROM rows QUALIFY
                row_number() OVER (PARTITION BY stage, reason ORDER BY draw) <= {self.samples} OR
                row_number() OVER (PARTITION BY {slices} ORDER BY draw)
                    <= {min(self.samples, SAMPLES_OF_A_SLICE)}""",
            "lines": f"""SELECT line, {sums("removed")} FROM rows GROUP BY line
                ORDER BY removed DESC, line LIMIT {LINES_LISTED if self.samples else 0}""",
        }

    def merge(self, tables: Mapping[str, Iterable[pa.Table]]) -> dict[str, pa.Table]:
        merged = {}
        with database() as sql:
            for name, parts in tables.items():
                sql.register("rows", pa.concat_tables(parts))
                merged[name] = sql.sql(f"FROM ({self.queries[name]}) ORDER BY ALL").to_arrow_table()
        return merged

    def of_part(self, ledger: pa.Table, lines: pa.Table) -> dict[str, pa.Table]:
        id_hashes = hash_strings(ledger["id"])
        shown = has_excerpt(id_hashes, self.excerpt_one_in)
        draws = (scramble(id_hashes, self.seed) >> np.uint64(2)).astype(np.int64)
        draws[~shown] += NO_EXCERPT
        histograms = [pa.schema(_HISTOGRAM).empty_table()]
        neighbours = [pa.schema(_NEIGHBOUR).empty_table()]
        for rule, judged in measured(self.rules, ledger):
            histograms.append(_histogram(rule, judged, ledger))
            if self.samples:
                decided = pc.not_equal(judged["fate"], DROPPED_ANYWAY).to_numpy()
                candidates = judged.filter(decided & shown[judged["row"].to_numpy()])
                neighbours.append(_ends_of_bins(rule, candidates, ledger, draws))
        samples = ledger.select([*SLICES, "id", "twin"]).append_column("draw", pa.array(draws))
        return self.merge(
            {
                "funnel": [funnel_rows(ledger)],
                "histograms": histograms,
                "neighbours": neighbours,
                "samples": [samples.append_column("value", own_measures(self.rules, ledger))],
                "lines": [lines],
            }
        )


def _histogram(rule: Rule, judged: pa.Table, ledger: pa.Table) -> pa.Table:
    judged = judged.append_column("text_bytes", ledger["text_bytes"].take(judged["row"]))
    bins = judged.group_by(["bin", "fate"], use_threads=False).aggregate(
        [("row", "count"), ("text_bytes", "sum")]
    )
    columns = [bins[name] for name in ("bin", "fate", "row_count", "text_bytes_sum")]
    return pa.table([pa.repeat(rule.setting, len(bins)), *columns], schema=pa.schema(_HISTOGRAM))


def _ends_of_bins(rule: Rule, judged: pa.Table, ledger: pa.Table, draws: np.ndarray) -> pa.Table:
    """The lowest and highest document of each bin: whatever the threshold, they are next to it."""
    judged = judged.append_column("draw", pa.array(draws[judged["row"].to_numpy()]))
    order = np.lexsort((judged["draw"].to_numpy(), judged["value"].to_numpy()))
    changes = np.diff(judged["bin"].to_numpy()[order], prepend=np.nan, append=np.nan) != 0
    ends = judged.take(order[changes[:-1] | changes[1:]])
    columns = [ends["bin"], ends["value"], ledger["id"].take(ends["row"]), ends["draw"]]
    return pa.table([pa.repeat(rule.setting, len(ends)), *columns], schema=pa.schema(_NEIGHBOUR))
