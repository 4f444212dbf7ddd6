"""Take a batch through stages. Dropped rows stay in the table with their reason, so none can be lost."""

from collections.abc import Iterable, Iterator
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from core.errors import CrawlmillError
from core.object_store import FAILURES
from pipeline.insights.excerpts import excerpts
from pipeline.stage import Outcome, Reason, Stage
from pipeline.steps.parts import Casualty
from pipeline.tasks.attempt import Attempt
from pipeline.tasks.isolation import STAGE_CRASHED, STAGE_HUNG, FatalRowError, Guard, Work

PAGE = ("html", "content_type", "robots_header", "tdm_header")  # what a row has until it has its text
CONTENT = (*PAGE, "text", "line_kinds")  # what a dropped row no longer carries
STAGE_ERROR = Reason("stage_error", "the stage raised an error on this document; the ledger's `error` has it")
FAULTS = (STAGE_ERROR, STAGE_CRASHED, STAGE_HUNG)  # any stage may drop a document for these
TOLERATED_ERRORS = 2
NO_DOCUMENTS_FAULT = (CrawlmillError, MemoryError, *FAILURES)


def alive(batch: pa.RecordBatch) -> pa.RecordBatch:
    return batch.filter(batch["reason"].is_null()) if batch["reason"].null_count < len(batch) else batch


def apply_stages(attempt: Attempt, batch: pa.RecordBatch, stages: Iterable[Stage]) -> pa.Table:
    """The same rows in the same order, with the stages' columns and verdicts."""
    dropped = [_without_content(batch.filter(batch["reason"].is_valid()))]
    batch = alive(batch)
    for stage in stages:
        texts = batch["text"]
        with attempt.timing(stage.name):
            batch = (_judge_unspared if stage.spared_sources else _judge)(attempt.guard, stage, batch)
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


def unspared(stage: Stage, batch: pa.RecordBatch) -> pa.RecordBatch:
    return batch.filter(pc.invert(_is_spared(stage, batch))) if stage.spared_sources else batch


def _is_spared(stage: Stage, batch: pa.RecordBatch) -> pa.BooleanArray:
    return pc.is_in(batch["source_name"], pa.array(stage.spared_sources, pa.string()))


def _judge_unspared(guard: Guard, stage: Stage, batch: pa.RecordBatch) -> pa.RecordBatch:
    spared = batch.filter(_is_spared(stage, batch))
    why = pc.binary_join_element_wise("source", spared["source_name"], ":")
    tables = [
        pa.table(_judge(guard, stage, unspared(stage, batch))),
        pa.table(spared.append_column(f"{stage.name}_skipped", why)),
    ]
    whole = pa.concat_tables(tables, promote_options="default").sort_by("position")
    return pa.record_batch([column.combine_chunks() for column in whole.columns], whole.schema)


def _judge(guard: Guard, stage: Stage, batch: pa.RecordBatch) -> pa.RecordBatch:
    try:
        return _merge(stage.name, batch, guard.call(stage.apply, batch))
    except NO_DOCUMENTS_FAULT:
        raise
    except Exception:
        return _judge_one_by_one(guard, stage, batch)


def _judge_one_by_one(guard: Guard, stage: Stage, batch: pa.RecordBatch) -> pa.RecordBatch:
    judged = [_merge(stage.name, batch[:0], guard.call(stage.apply, batch[:0]))]
    for row, outcome in _one_by_one(guard, stage.apply, batch):
        if isinstance(outcome, Exception):
            reason, message = _fault(outcome)
            outcome = Outcome(pa.array([reason]), {"error": pa.array([message])})
        judged.append(_merge(stage.name, row, outcome))
    table = pa.concat_tables([pa.table(rows) for rows in judged], promote_options="default")
    return table.select(judged[0].column_names).combine_chunks().to_batches()[0]


def on_survivors(
    attempt: Attempt, stage: str, work: Work, batch: pa.RecordBatch, casualties: list[Casualty]
) -> tuple[pa.RecordBatch, Any]:
    """For work that gives no verdicts. The rows that it copes with, and its result for those."""
    try:
        return batch, attempt.guard.call(work, batch)
    except NO_DOCUMENTS_FAULT:
        raise
    except Exception:
        results = [result for _, result in _one_by_one(attempt.guard, work, batch)]
    for doc, result in zip(batch["doc"].to_pylist(), results, strict=True):
        if isinstance(result, Exception):
            casualties.append((doc, stage, *_fault(result)))
    batch = batch.filter(pa.array([not isinstance(result, Exception) for result in results], pa.bool_()))
    return batch, attempt.guard.call(work, batch)


def _one_by_one(guard: Guard, work: Work, batch: pa.RecordBatch) -> Iterator[tuple[pa.RecordBatch, Any]]:
    """Each row with its result or its error. Work that fails on most rows is itself broken."""
    errors = 0
    for n in range(len(batch)):
        row = batch.take([n])
        try:
            result = guard.call(work, row)
        except NO_DOCUMENTS_FAULT:
            raise
        except Exception as error:
            errors += 1
            if errors > max(TOLERATED_ERRORS, len(batch) // 2):
                raise
            result = error
        yield row, result


def _fault(error: Exception) -> tuple[str, str]:
    """The reason, and the ledger's `error`."""
    if isinstance(error, FatalRowError):
        return error.reason.name, str(error)
    return STAGE_ERROR.name, ascii(error)[:200]


def _merge(name: str, batch: pa.RecordBatch, outcome: Outcome) -> pa.RecordBatch:
    columns = dict(zip(batch.column_names, batch.columns, strict=True)) | dict(outcome.columns)
    columns["reason"] = outcome.reasons
    columns["stage"] = pc.if_else(outcome.reasons.is_valid(), name, pa.scalar(None, pa.string()))
    if outcome.skipped is not None:
        columns[f"{name}_skipped"] = outcome.skipped
    if "text" in outcome.columns:
        columns["text_bytes"] = pc.binary_length(columns["text"]).cast(pa.int64())
        for page_column in PAGE:
            columns.pop(page_column, None)
    return pa.record_batch(columns)
