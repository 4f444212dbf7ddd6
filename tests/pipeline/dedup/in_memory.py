"""Take one batch through a stage as a whole corpus, with no files."""

import numpy as np
import pyarrow as pa

from pipeline.dedup.corpus_stage import CorpusStage, SummaryStage
from pipeline.steps.summing import summed
from tests.support import batch_of


def decisions_of(stage, batch):
    keys = stage.keys(batch)
    if isinstance(stage, SummaryStage):
        return stage.summarize(next(summed([keys])).sort_by("key"))
    found = list(stage.decide(pa.RecordBatchReader.from_batches(keys.schema, [keys])))
    if not found:
        return None
    table = pa.Table.from_batches(found)
    return table.cast(pa.schema(f.with_type(pa.string()) if f.name == "twin" else f for f in table.schema))


def judge(stage_type, texts, settings=None, **columns):
    """A row for each text, with its `reason` and `skipped`. A `twin` is a text's number, as a string."""
    stage = stage_type(stage_type.settings_type(**settings or {}), offline=True)
    batch = batch_of(texts, **columns).append_column("doc", pa.array(np.arange(len(texts))))
    if isinstance(stage, CorpusStage):
        outcome = stage.apply_decisions(batch, decisions_of(stage, batch))
    else:
        outcome = stage.apply(batch)
    found = {"text": batch["text"], "line_kinds": batch["line_kinds"], **outcome.columns}
    skipped = pa.nulls(len(texts)) if outcome.skipped is None else outcome.skipped
    return pa.table(found | {"reason": outcome.reasons, "skipped": skipped}).to_pylist()
