"""Find a page in the ledger and say what became of it."""

import contextlib
import os

from upath import UPath

from core import storage
from core.console import without_controls
from core.errors import CrawlmillError, RunError
from core.formats.ledger import Ledger, Row, own_twin
from core.formats.report import ReasonYield, Report
from pipeline.ledger.contamination import items_held
from pipeline.mixing.mix import NO_GROUP

CAPTURES_SHOWN = 20


def explain(root: UPath, wanted: str) -> list[str]:
    """A paragraph for each record with this URL or id."""
    report, ledger = Report.load(root), Ledger(root)
    wanted = os.fsencode(wanted).decode(errors="replace").strip()
    rows = ledger.find(wanted, CAPTURES_SHOWN + 1)
    if not rows:
        raise RunError(
            f"{wanted} is not in the ledger of {root}: no record that was read has this URL or id."
        )
    twins = ledger.twins_of(rows)
    paragraphs = [_describe(row, report, twins.get(own_twin(row) or "")) for row in rows[:CAPTURES_SHOWN]]
    return paragraphs + ["More records have this URL: query ledger/ for all."] * (len(rows) > CAPTURES_SHOWN)


def _describe(row: Row, report: Report, twin: Row | None) -> str:
    lines = _dropped(row, report) if row["reason"] else _kept(row)
    lines += items_held(row)
    if twin:
        fate = f"later dropped by {twin['stage']}: {twin['reason']}" if twin["reason"] else "kept"
        lines.append(f"its twin is {twin['id']}, {twin['url'] or 'without a URL'} ({fate})")
    if row.get("twin_run"):
        lines.append(f"its twin is {row['twin']}{_url_there(row)}, kept by the run in {row['twin_run']}")
    facts = [f"{name} {row[name]}" for name in ("language", "domain") if row[name]]
    lines.append(", ".join([f"id {row['id']}", *facts, f"{row['size']:,} bytes"]))
    lines.append(f"from {row['source']}, offset {row['offset']}")
    return "\n  ".join(without_controls(line) for line in [row["url"] or "(no URL)", *lines])


def _url_there(row: Row) -> str:
    """The other run may have been moved or deleted. Only one on a disk is looked into unasked."""
    if "://" not in row["twin_run"]:
        with contextlib.suppress(CrawlmillError):
            for twin in Ledger(storage.locate(row["twin_run"])).by_id([row["twin"]], columns=["id", "url"]):
                return f", {twin['url'] or 'without a URL'}"
    return ""


def _kept(row: Row) -> list[str]:
    lines = ["kept"]
    if row["split"] == "train":
        lines.append(f"{row['tokens']:,} tokens, {row['copies']} time(s) in the training split")
    elif row["split"]:
        lines.append(f"{row['tokens']:,} tokens, in the validation split")
    elif row["mix_group"] == NO_GROUP:
        lines.append("in documents/ but not tokens/: it fits no group of the mix")
    elif row["mix_group"]:
        lines.append(
            f"in documents/ but not tokens/: the group '{row['mix_group']}' is over its share of the mix"
        )
    return lines + ["in the annealing split"] * bool(row.get("annealing_group"))


def _dropped(row: Row, report: Report) -> list[str]:
    stage = next(stage for stage in report.stages if stage.name == row["stage"])
    reason = next(reason for reason in stage.reasons if reason.name == row["reason"])
    lines = [f"dropped by {stage.name}: {reason.name} ({reason.meaning})"]
    return lines + [line for line in (_rule(row, reason), row["error"]) if line]


def _rule(row: Row, reason: ReasonYield) -> str | None:
    value = row.get(reason.measure or "")
    if value is not None and reason.drops_if:
        shown = f"{value:.4g}" if isinstance(value, float) else value
        return (
            f"{reason.measure} is {shown}, and {reason.drops_if} {reason.threshold} is dropped "
            f"(change it with --set {reason.setting}=...)"
        )
    if value is not None and reason.setting:
        return f"{reason.measure} is {value} (see the setting {reason.setting})"
    return f"see the setting {reason.setting}, now {reason.threshold}" if reason.setting else None
