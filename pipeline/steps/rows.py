"""Take a batch through stages. Dropped rows stay in the table with their reason, so none can be lost."""

from collections.abc import Iterable

import pyarrow as pa
import pyarrow.compute as pc

from core.errors import CrawlmillError
from pipeline.insights.excerpts import excerpts
from pipeline.stage import Outcome, Reason, Stage
from pipeline.tasks.attempt import Attempt

CONTENT = ("html", "content_type", "text", "line_kinds")  # what a dropped row no longer carries
STAGE_ERROR = Reason("stage_error", "the stage raised an error on this document; the ledger's `error` has it")
TOLERATED_ERRORS = 2


def alive(batch: pa.RecordBatch) -> pa.RecordBatch:
    return batch.filter(batch["reason"].is_null()) if batch["reason"].null_count < len(batch) else batch


def apply_stages(attempt: Attempt, batch: pa.RecordBatch, stages: Iterable[Stage]) -> pa.Table:
    """The same rows in the same order, with the stages' columns and verdicts."""
    dropped = [_without_content(batch.filter(batch["reason"].is_valid()))]
    batch = alive(batch)
    for stage in stages:
        texts = batch["text"]
        with attempt.timing(stage.name):
            batch = _judge(stage, batch)
        attempt.count_fates(stage.name, batch["reason"])
        if batch["reason"].null_count < len(batch):
            dropped.append(_dropped(batch, texts))
            batch = alive(batch)
    tables = [pa.table(rows) for rows in (batch, *dropped)]
    return pa.concat_tables(tables, promote_options="default").sort_by("position")


def _dropped(judged: pa.RecordBatch, received: pa.StringArray) -> pa.RecordBatch:
    """With the size and the start of the text that the stage received, which it may have emptied."""
    gone = judged["reason"].is_valid()
    rows, texts = _without_content(judged.filter(gone)), received.filter(gone)
    sizes = pc.coalesce(pc.binary_length(texts).cast(pa.int64()), rows["text_bytes"])
    columns = dict(zip(rows.column_names, rows.columns, strict=True))
    return pa.record_batch(columns | {"text_bytes": sizes, "excerpt": excerpts(texts)})


def _without_content(batch: pa.RecordBatch) -> pa.RecordBatch:
    return batch.select([name for name in batch.column_names if name not in CONTENT])


def _judge(stage: Stage, batch: pa.RecordBatch) -> pa.RecordBatch:
    try:
        return _merge(stage.name, batch, stage.apply(batch))
    except (CrawlmillError, OSError, MemoryError):
        raise  # no document's fault
    except Exception:
        return _judge_one_by_one(stage, batch)


def _judge_one_by_one(stage: Stage, batch: pa.RecordBatch) -> pa.RecordBatch:
    """A document that makes a stage raise is dropped alone. A stage that fails on most is itself broken."""
    judged = [_merge(stage.name, batch[:0], stage.apply(batch[:0]))]
    errors = 0
    for n in range(len(batch)):
        row = batch.take([n])
        try:
            judged.append(_merge(stage.name, row, stage.apply(row)))
        except Exception as error:
            errors += 1
            if errors > max(TOLERATED_ERRORS, len(batch) // 2):
                raise
            message = pa.array([ascii(error)[:200]])
            judged.append(_merge(stage.name, row, Outcome(pa.array([STAGE_ERROR.name]), {"error": message})))
    table = pa.concat_tables([pa.table(rows) for rows in judged], promote_options="default")
    return table.select(judged[0].column_names).combine_chunks().to_batches()[0]


def _merge(name: str, batch: pa.RecordBatch, outcome: Outcome) -> pa.RecordBatch:
    columns = dict(zip(batch.column_names, batch.columns, strict=True)) | dict(outcome.columns)
    columns["reason"] = outcome.reasons
    columns["stage"] = pc.if_else(outcome.reasons.is_valid(), name, pa.scalar(None, pa.string()))
    if outcome.skipped is not None:
        columns[f"{name}_skipped"] = outcome.skipped
    if "text" in outcome.columns:
        columns["text_bytes"] = pc.binary_length(columns["text"]).cast(pa.int64())
        for page_column in ("html", "content_type"):
            columns.pop(page_column, None)
    return pa.record_batch(columns)
