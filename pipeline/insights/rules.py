"""Each threshold's histogram, split by what would become of a document if the threshold moved."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from core.formats import insights
from pipeline.dedup.corpus_stage import CorpusStage, decides_early
from pipeline.stage import Reason, Stage

FATES = pa.array([insights.KEPT, insights.DROPPED_LATER, insights.DROPPED_HERE, insights.DROPPED_ANYWAY])
ANYWAY = 3


@dataclass(frozen=True)
class Rule:
    stage: str
    reason: Reason
    threshold: float | None
    lowest: float | None  # that the setting takes
    highest: float | None
    stage_is_exact: bool  # a what-if's count of what passes the stage; the next two, of what is kept
    stricter_is_exact: bool
    looser_is_exact: bool

    @property
    def setting(self) -> str:
        return f"{self.stage}.{self.reason.setting}"

    def values(self, ledger: pa.Table) -> np.ndarray:
        """NaN where the rule did not judge the document."""
        values = ledger[self.reason.measure].to_numpy()
        values = values if values.dtype.kind == "f" else values.astype(np.float64)
        if self.reason.spares_skipped:
            return np.where(ledger[f"{self.stage}_skipped"].is_null().to_numpy(), values, np.nan)
        return values

    def takes_whole_numbers(self, schema: pa.Schema) -> bool:
        return pa.types.is_integer(schema.field(self.reason.measure).type)


def rules_of(stages: Sequence[Stage]) -> list[Rule]:
    """What a rule lets through may yet be dropped, and what it drops may leave a duplicate to stay."""
    rules = []
    for position, stage in enumerate(stages):
        later, in_turn = stages[position + 1 :], not decides_early(stage, stages[:position])
        for number, reason in enumerate(stage.reasons):
            if reason.has_threshold:
                sound = in_turn and not reason.spares_skipped
                own = sound and all(r.has_threshold for r in stage.reasons[number:])
                stricter = sound and not any(isinstance(s, CorpusStage) for s in later)
                looser = own and stricter and not any(s.reasons for s in later)
                threshold = getattr(stage.settings, reason.setting or "")
                bounds = _bounds(stage, reason.setting or "")
                rules.append(Rule(stage.name, reason, threshold, *bounds, own, stricter, looser))
    return rules


def _bounds(stage: Stage, setting: str) -> tuple[float | None, float | None]:
    limits = stage.settings_type.model_fields[setting].metadata
    lowest, highest = (
        next((getattr(x, end) for x in limits if hasattr(x, end)), None) for end in ("ge", "le")
    )
    return lowest, highest


def rules_table(rules: Sequence[Rule], ledger: pa.Schema) -> pa.Table:
    texts = ("setting", "stage", "reason", "meaning", "measure", "drops_if")
    flags = ("whole_numbers", "stage_is_exact", "stricter_is_exact", "looser_is_exact", "spares_skipped")
    schema = (
        dict.fromkeys(texts, pa.string())
        | dict.fromkeys(("threshold", "lowest", "highest"), pa.float64())
        | dict.fromkeys(flags, pa.bool_())
    )
    rows = [
        vars(rule.reason)
        | vars(rule)
        | {
            "setting": rule.setting,
            "reason": rule.reason.name,
            "whole_numbers": rule.takes_whole_numbers(ledger),
        }
        for rule in rules
    ]
    return pa.Table.from_pylist(rows, pa.schema(schema))


def rules_from(table: pa.Table) -> list[Rule]:
    """What `rules_table` was given."""
    rules = []
    for row in table.to_pylist():
        setting, spares = row["setting"].partition(".")[2], row.get("spares_skipped", False)
        row["reason"] = Reason(
            row["reason"], row["meaning"], row["measure"], row["drops_if"], setting, spares
        )
        rules.append(Rule(**{field.name: row[field.name] for field in fields(Rule)}))
    return rules


def own_measures(rules: Sequence[Rule], ledger: pa.Table) -> pa.Array:
    """For each dropped document, the value that it was dropped for."""
    found = np.full(len(ledger), np.nan)
    for rule in rules:
        own = _is_in(ledger["stage"], [rule.stage]) & _is_in(ledger["reason"], [rule.reason.name])
        found[own] = rule.values(ledger)[own]
    return pa.array(found, from_pandas=True)


def measured(rules: Sequence[Rule], ledger: pa.Table) -> Iterator[tuple[Rule, pa.Table]]:
    """For each rule, the documents that it judged: their `row`, `value`, `bin` and `fate`."""
    kept = ledger["reason"].is_null().to_numpy()
    for stage in dict.fromkeys(rule.stage for rule in rules):
        own = [rule for rule in rules if rule.stage == stage]
        values = [rule.values(ledger) for rule in own]
        broken = [rule.reason.breaks(value, rule.threshold) for rule, value in zip(own, values, strict=True)]
        breaks = np.sum(broken, axis=0)
        here = _is_in(ledger["stage"], [stage])
        unmeasured = here & ~_is_in(ledger["reason"], [rule.reason.name for rule in own])
        for rule, value, is_broken in zip(own, values, broken, strict=True):
            fates = np.select([kept, ~here, ~unmeasured & (breaks == is_broken)], range(ANYWAY), ANYWAY)
            rows = np.flatnonzero(~np.isnan(value))
            grid = insights.thresholds(rule.threshold, rule.takes_whole_numbers(ledger.schema))
            bins = insights.strictest_passed(value[rows], rule.reason.drops_if or "", grid)
            columns = {"row": rows, "value": value[rows].astype(np.float64), "bin": bins}
            yield rule, pa.table({**columns, "fate": FATES.take(fates[rows])})


def _is_in(column: pa.ChunkedArray, values: list[str]) -> np.ndarray:
    return pc.is_in(column, pa.array(values)).to_numpy()
