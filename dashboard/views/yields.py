"""The funnel by stage and reason, for the whole run or a slice of it."""

from collections.abc import Iterable
from dataclasses import asdict, dataclass
from typing import Any

import pyarrow as pa

from core.formats.report import StageYield
from core.urls import keys_of
from dashboard.curation_run import CurationRun
from dashboard.queries import Row, rows, select

UNITS = ("documents", "bytes", "tokens")
UNLABELLED = "(none)"  # dropped before the stage that names its language or domain
USUAL_TOKENS_PER_BYTE = 0.25  # for a run that tokenized nothing
LARGEST_LISTED = 200

IN_SLICE = f"""($language IS NULL OR coalesce(language, '{UNLABELLED}') = $language)
    AND ($domain IS NULL OR coalesce(domain, '{UNLABELLED}') = $domain)"""
# A dropped page has as many tokens to a byte as its language's kept pages. One that was dropped before
# extraction has as much text to a byte as the extracted ones. What reading dropped is no text at all.
_WITH_UNITS = f"""
    WITH rates AS (
        SELECT language, sum(tokens) / sum(text_bytes) AS rate FROM whole WHERE tokens > 0 GROUP BY language
    ), extracted AS (
        SELECT coalesce(sum(text_bytes) / nullif(sum(size), 0), 0) AS text_share
        FROM whole WHERE text_bytes IS NOT NULL
    )
    SELECT part.* EXCLUDE (size, tokens), size AS bytes, coalesce(tokens, round(
        (coalesce(text_bytes, 0) + unextracted_size * text_share) * coalesce(rate, $rate)
    ))::BIGINT AS tokens
    FROM (FROM part WHERE {IN_SLICE}) part LEFT JOIN rates USING (language), extracted
"""
_SUMS = ", ".join(f"sum({unit})::BIGINT AS {unit}" for unit in UNITS)


@dataclass(frozen=True)
class Slice:
    language: str | None = None
    domain: str | None = None
    site: str | None = None

    @property
    def labels(self) -> Row:
        return {"language": self.language, "domain": self.domain}


def tokens_per_byte(funnel: pa.Table) -> float:
    [found] = rows("SELECT sum(tokens) / sum(text_bytes) AS rate FROM funnel WHERE tokens > 0", funnel=funnel)
    return found["rate"] or USUAL_TOKENS_PER_BYTE


def funnel(run: CurationRun, chosen: Slice) -> Row:
    if not run.is_finished and run.state != "damaged" and run.status and chosen == Slice():
        return _so_far(run)
    whole = run.ledger.table("funnel")
    values = chosen.labels | {"rate": tokens_per_byte(whole)}
    own = run.ledger.site_counts(chosen.site) if chosen.site else whole
    counts = select(_WITH_UNITS, values, whole=whole, part=own)
    sites = (
        counts if chosen.site else select(_WITH_UNITS, values, whole=whole, part=run.ledger.table("sites"))
    )

    fates = rows(f"SELECT stage, reason, {_SUMS} FROM counts GROUP BY ALL", counts=counts)
    entered, stages = _total(fates), []
    for stage in run.report.stages:
        stages.append(_stage(stage, entered, [fate for fate in fates if fate["stage"] == stage.name]))
        entered = stages[-1]["kept"]
    return {
        "run": run.name,
        "state": run.state,
        "slice": asdict(chosen) | {"site": chosen.site and keys_of(chosen.site)[0]},
        "in": stages[0]["in"],
        "kept": entered,
        "tokenized": run.report.tokenizer is not None,
        "stages": stages,
        "by": {
            "language": _by("language", counts),
            "domain": _by("domain", counts),
            "site": _by("site", sites),
        },
        "mix": [group.model_dump() for group in run.report.mix] if "mix" in run.report.settings else [],
        "annealing": run.report.annealing_tokens,
        "contamination": run.report.contamination and run.report.contamination.model_dump(),
    }


def _total(amounts: Iterable[Row]) -> dict[str, int]:
    listed = list(amounts)
    return {unit: sum(row[unit] for row in listed) for unit in UNITS}


def _stage(stage: StageYield, entered: dict[str, int], fates: list[Row]) -> Row:
    dropped = _total(fates)
    reasons = [
        reason.model_dump() | {"dropped": _total(fate for fate in fates if fate["reason"] == reason.name)}
        for reason in stage.reasons
    ]
    return {
        "name": stage.name,
        "in": entered,
        "dropped": dropped,
        "kept": {unit: entered[unit] - dropped[unit] for unit in UNITS},
        "reasons": sorted(reasons, key=lambda reason: -reason["dropped"]["documents"]),
        "skipped": stage.skipped,  # in the whole run
    }


def _by(column: str, counts: pa.Table) -> list[Row]:
    """`column` is one of ours, and never a request's."""

    def amounts(condition: str) -> str:
        fields = ", ".join(f"{u}: coalesce(sum({u}) FILTER ({condition}), 0)::BIGINT" for u in UNITS)
        return f"{{{fields}}}"

    query = f"""
        SELECT coalesce({column}, '{UNLABELLED}') AS name,
            {amounts("true")} AS "in", {amounts("counts.kept")} AS kept
        FROM counts GROUP BY 1 ORDER BY sum(documents) DESC, 1 LIMIT {LARGEST_LISTED}"""
    return rows(query, counts=counts)


def _so_far(run: CurationRun) -> Row:
    """From finished tasks, in documents. A stage may not yet have seen all that the one before it kept."""
    assert run.status
    stages: list[dict[str, Any]] = []
    for name, stage in run.status.stages.items():
        dropped = sum(stage.dropped.values())
        reasons = sorted(stage.dropped.items(), key=lambda pair: (-pair[1], pair[0]))
        stages.append(
            {
                "name": name,
                "in": {"documents": stage.entered},
                "dropped": {"documents": dropped},
                "kept": {"documents": stage.entered - dropped},
                "reasons": [{"name": reason, "dropped": {"documents": count}} for reason, count in reasons],
            }
        )
    return {"run": run.name, "state": run.state, "in": stages[0]["in"], "stages": stages}
