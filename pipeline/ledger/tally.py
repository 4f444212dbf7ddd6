"""The counts that the report takes from the ledger."""

from collections import Counter
from dataclasses import dataclass, field

import pyarrow as pa
import pyarrow.compute as pc


@dataclass
class Tally:
    """Counts by kind and key: dropped (stage, reason), skipped (stage, cause), language, domain and mix."""

    counts: Counter[tuple[str | None, ...]] = field(default_factory=Counter)

    def add(self, ledger: pa.Table) -> None:
        self._count_rows(("dropped",), ledger, ["stage", "reason"])
        for name in ledger.column_names:
            if name.endswith("_skipped"):
                self._count_rows(("skipped", name.removesuffix("_skipped")), ledger, [name])
        counted = ["language", "domain", "tokens", "mix_group", "split", "copies", "annealing_group"]
        kept = ledger.select(counted).filter(ledger["reason"].is_null())
        self._count_rows(("language",), kept, ["language"])
        self._count_rows(("domain",), kept, ["domain"])
        self._count_rows(("left_out",), kept.filter(kept["split"].is_null()), ["mix_group"])
        used = kept.filter(pc.equal(kept["split"], "train"))
        self._count_rows(("used",), used, ["mix_group"])
        self.add_up("tokens", used["mix_group"], pc.multiply(used["tokens"], used["copies"]))
        self.add_up("annealing", kept["annealing_group"], kept["tokens"])

    def add_up(self, kind: str, keys: pa.ChunkedArray, amounts: pa.ChunkedArray) -> None:
        groups = pa.table({"key": keys, "amount": amounts}).group_by("key", use_threads=False)
        for row in groups.aggregate([("amount", "sum")]).to_pylist():
            self.counts[kind, row["key"]] += row["amount_sum"] or 0

    def under(self, *kind: str) -> dict[str, int]:
        """The counts one key below `kind`, largest first."""
        found = {key[-1]: count for key, count in self.counts.items() if key[:-1] == kind and key[-1]}
        return dict(sorted(found.items(), key=lambda pair: (-pair[1], pair[0])))

    def _count_rows(self, kind: tuple[str, ...], table: pa.Table, columns: list[str]) -> None:
        groups = table.select(columns).group_by(columns, use_threads=False)
        for row in groups.aggregate([([], "count_all")]).to_pylist():
            self.counts[(*kind, *(row[name] for name in columns))] += row["count_all"]
