"""The report and the insights of a ledger that a takedown has changed. Neither needs the run's work files."""

from dataclasses import replace

import pyarrow as pa

from core.formats.ledger import DOCUMENTS, LEDGER, Ledger
from core.formats.manifest import StoredFile
from core.formats.monitor import band_alarms
from core.formats.report import ReasonYield, Report, StageYield
from core.formats.shards import ANNEALING, TRAIN, VALIDATION
from pipeline.filters.pii import Pii, PiiSettings
from pipeline.insights.aggregates import Aggregates
from pipeline.insights.build import sum_up_ledger
from pipeline.insights.excerpts import ONE_IN_WHEN_LARGE, excerpts, masked
from pipeline.insights.rules import rules_from
from pipeline.ledger.summary import group_yields, split_yield
from pipeline.ledger.tables import WrittenPart
from pipeline.ledger.tally import Tally
from pipeline.mixing.mix import Quota
from pipeline.steps.plan import MANY_FILES
from pipeline.takedown.listing import REASONS, TAKEDOWN, Takedowns
from pipeline.tasks.attempt import Attempt
from pipeline.tasks.phases import Phases, numbered
from pipeline.tasks.pieces import Piece, write_piece

AFTER_THE_FILTERS = ("mix", "tokenize")


def with_stage(report: Report, listed: Takedowns, dropped: dict[str, int]) -> Report:
    """The takedown stands after the last filter. `dropped` counts earlier takedowns too, by reason."""
    filters = [stage for stage in report.stages if stage.name not in (TAKEDOWN, *AFTER_THE_FILTERS)]
    entered, total = filters[-1].kept, sum(dropped.values())
    unmeasured = dict.fromkeys(("measure", "drops_if", "threshold", "setting"))
    reasons = [
        ReasonYield(name=r.name, meaning=r.meaning, dropped=dropped.get(r.name, 0), **unmeasured)
        for r in REASONS
    ]
    own = StageYield(
        name=TAKEDOWN, entered=entered, kept=entered - total, dropped=total,
        reasons=reasons, skipped={}, models=[], cpu_seconds=0.0,
    )  # fmt: skip
    later = [stage for stage in report.stages if stage.name in AFTER_THE_FILTERS]
    stages, kept = [*filters, own], own.kept
    for stage in later:  # a document may have broken the tokenizer
        stages.append(stage.model_copy(update={"entered": kept, "kept": kept - stage.dropped}))
        kept -= stage.dropped
    settings = report.settings | {TAKEDOWN: {"sites": len(listed.sites), "urls": len(listed.urls)}}
    in_order = {stage.name: settings[stage.name] for stage in stages}
    return report.model_copy(update={"stages": stages, "settings": in_order, "documents": kept})


def recounted(report: Report, tally: Tally, files: list[StoredFile]) -> Report:
    """Nothing takes the place of what went, so a group may now be short of what the mix asked."""
    available = tally.under("available")
    quotas = [
        Quota(g.name, g.share_asked, available.get(g.name, 0), g.tokens_asked, 0, 0) for g in report.mix
    ]
    counts = {
        "languages": tally.under("language"),
        "domains": tally.under("domain"),
        "mix": group_yields(quotas, tally, report.settings.get("mix", {}).get("max_epochs", 1.0)),
        "train": split_yield(files, TRAIN),
        "validation": split_yield(files, VALIDATION),
        "annealing": split_yield(files, ANNEALING),
        "annealing_tokens": tally.under("annealing"),
        "alarms": [*band_alarms(report), *(alarm for alarm in report.alarms if alarm.kind != "band")],
    }
    return report.model_copy(update=counts)


def rewrite_insights(
    phases: Phases, state: str, report: Report, listed: Takedowns, parts: list[WrittenPart]
) -> list[StoredFile]:
    stored = Ledger(phases.root)
    # What a looser threshold would let through may be listed.
    rules = [replace(rule, looser_is_exact=False) for rule in rules_from(stored.table("rules"))]
    one_in = ONE_IN_WHEN_LARGE if report.files >= MANY_FILES else 1
    aggregates = Aggregates(rules, report.monitor.samples, report.monitor.seed, one_in)
    first_ids = [row["first"] for row in stored.table("files").to_pylist() if row["path"].startswith(LEDGER)]
    masking = Pii(PiiSettings.parse(report.settings.get("pii", {}), "pii"))

    def from_results(ids: list[str]) -> list[Piece]:
        task = numbered([ids], ["the whole corpus"])
        return phases.run("takedown sample", state, _collect_excerpts, (listed, masking), task)

    return sum_up_ledger(phases, state, parts, first_ids, aggregates, masking, from_results)


def _collect_excerpts(attempt: Attempt, shared: tuple[Takedowns, Pii], ids: list[str]) -> Piece:
    """Those that the run stored, and for kept documents that are new to the sample, their own text."""
    (listed, masking), stored = shared, Ledger(attempt.root)
    schema, rows = stored.table("excerpts").schema, stored.excerpts(ids)
    new = [wanted for wanted in ids if wanted not in rows]
    rows |= {row["id"]: row for row in stored.by_id(new)}
    for document in stored.by_id(new, DOCUMENTS, ["id", "text"]):
        rows[document["id"]]["text"] = masked(excerpts(pa.array([document["text"]])), masking)[0].as_py()

    table = listed.marked(pa.Table.from_pylist([rows[wanted] for wanted in ids], schema))
    gone = set(table["id"].filter(listed.reasons(table["url"]).is_valid()).to_pylist())
    copies = [row | {"text": None} if row["twin"] in gone else row for row in table.to_pylist()]
    return write_piece(attempt, "excerpts", [pa.Table.from_pylist(copies, schema)])
