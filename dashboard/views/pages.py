"""The documents behind the counts: samples, twins, removed lines, and any URL's fate."""

import contextlib

from core.errors import RunError
from core.formats.ledger import DOCUMENTS, own_twin
from core.formats.report import ReasonYield, Report
from core.urls import keys_of
from dashboard.catalog import NotFoundError
from dashboard.curation_run import CurationRun
from dashboard.queries import Row, rows
from dashboard.views.yields import IN_SLICE, UNLABELLED, Slice, funnel

CAPTURES_SHOWN = 20
SITE_PAGES_SHOWN = 50
KEPT_CHARACTERS_SHOWN = 20_000

_HAS_FATE = "stage IS NOT DISTINCT FROM $stage AND reason IS NOT DISTINCT FROM $reason"


def find_reason(report: Report, stage: str | None, reason: str | None) -> ReasonYield | None:
    """None stands for the kept documents."""
    if stage is None and reason is None:
        return None
    for found in (r for s in report.stages if s.name == stage for r in s.reasons if r.name == reason):
        return found
    raise NotFoundError(f"this run has no stage '{stage}' with the reason '{reason}'.")


def samples(run: CurationRun, stage: str | None, reason: str | None, chosen: Slice) -> Row:
    rule = find_reason(run.report, stage, reason)
    fate = {"stage": stage, "reason": reason}
    counts = run.ledger.site_counts(chosen.site) if chosen.site else run.ledger.table("funnel")
    query = (
        f"SELECT coalesce(sum(documents), 0)::BIGINT AS count FROM counts WHERE {_HAS_FATE} AND {IN_SLICE}"
    )
    [found] = rows(query, fate | chosen.labels, counts=counts)
    if chosen.site:
        labels = {
            name: None if value == UNLABELLED else value for name, value in chosen.labels.items() if value
        }
        ids = run.ledger.site_ids(chosen.site, min(CAPTURES_SHOWN, found["count"]), fate | labels)
        documents = _from_ledger(run, run.ledger.by_id(ids))
    else:
        query = f"SELECT id, value FROM samples WHERE {_HAS_FATE} AND {IN_SLICE} ORDER BY draw LIMIT $most"
        values = fate | chosen.labels | {"most": run.report.monitor.samples}
        documents = with_excerpts(run, rows(query, values, samples=run.ledger.table("samples")))
    return {
        "stage": stage,
        "reason": rule and rule.model_dump(),
        "count": found["count"],
        "documents": documents,
    }


def with_excerpts(run: CurationRun, sampled: list[Row]) -> list[Row]:
    """Each row, which has an `id`, with its document's fate, text and twin."""
    own = run.ledger.excerpts(row["id"] for row in sampled)
    twins = {id: _shown(row) for id, row in run.ledger.excerpts(map(own_twin, own.values())).items()}
    return [
        _shown(own[row["id"]]) | row | {"twin": twins.get(own_twin(own[row["id"]]) or "")} for row in sampled
    ]


def removed_lines(run: CurationRun) -> Row:
    return {"lines": rows("FROM lines ORDER BY removed DESC, line", lines=run.ledger.table("lines"))}


def search(run: CurationRun, query: str) -> Row:
    """The records with this URL or id, and the fate of its whole site."""
    records = run.ledger.find(query.strip(), CAPTURES_SHOWN)
    site = keys_of((records[0]["url"] if records else query) or "")[0]
    pages = run.ledger.site_pages(site, SITE_PAGES_SHOWN) if site else []
    counts = funnel(run, Slice(site=site)) if pages else None
    return {
        "documents": _from_ledger(run, records),
        "site": counts and {"name": site, "pages": pages, **{k: counts[k] for k in ("in", "kept", "stages")}},
    }


def _from_ledger(run: CurationRun, records: list[Row]) -> list[Row]:
    """With every column of the ledger. The text is a kept document's own, or else the sample's."""
    twins = run.ledger.twins_of(records)
    everyone = [*records, *twins.values()]
    texts = run.ledger.excerpts(row["id"] for row in everyone)
    kept = [row["id"] for row in everyone if not row["reason"]]
    with contextlib.suppress(RunError):  # documents/ may have been moved, which the Runs view reports
        texts |= {row["id"]: row for row in run.ledger.by_id(kept, DOCUMENTS, ["id", "text"])}

    def shown(row: Row) -> Row:
        text = texts.get(row["id"], {}).get("text")
        rule = find_reason(run.report, row["stage"], row["reason"])
        return _shown(row | {"text": text and text[:KEPT_CHARACTERS_SHOWN]}) | {
            "rule": rule and rule.model_dump(),
            "value": row.get(rule.measure or "") if rule else None,
            "ledger": {name: value for name, value in row.items() if value is not None},
        }

    return [
        shown(row) | {"twin": shown(twins[row["twin"]]) if own_twin(row) in twins else None}
        for row in records
    ]


def _shown(row: Row) -> Row:
    names = ("id", "url", "stage", "reason", "language", "domain", "text_bytes", "text")
    elsewhere = {"twin_elsewhere": {"id": row["twin"], "run": row["twin_run"]}} if row.get("twin_run") else {}
    return {name: row[name] for name in names} | elsewhere
