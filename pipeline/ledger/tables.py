"""Write each part's documents and ledger, and count what the report needs on the way."""

from contextlib import ExitStack
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from core.formats.ledger import DOCUMENTS, LEDGER
from core.formats.manifest import StoredFile
from pipeline.dedup.lines import REMOVED_LINE, REMOVED_LINES
from pipeline.insights.excerpts import LINE_CHARACTERS, excerpts
from pipeline.ledger.tally import Tally
from pipeline.mixing.annealing import Mixture
from pipeline.mixing.tokenizing import Tokenized
from pipeline.steps.parts import Corpus, Part
from pipeline.steps.rows import CONTENT, PAGE
from pipeline.tasks.attempt import Attempt
from pipeline.tasks.phases import Phases
from pipeline.tasks.pieces import ParquetResult, Piece, PieceWriter, gulps, read_table

DOCUMENTS_FIRST = ("id", "url", "text", "language", "domain")
INTERNAL = (*PAGE, "doc", "position", "excerpt", REMOVED_LINES)
ONLY_IN_LEDGER = ("stage", "reason", "twin", "twin_run", "error", "robots_agent", "opt_out_tdm")
MIX_SCHEMA = pa.schema(
    {
        "tokens": pa.int64(),
        "mix_group": pa.string(),
        "split": pa.string(),
        "copies": pa.int64(),
        "annealing_group": pa.string(),
    }
)


@dataclass(frozen=True)
class WrittenPart:
    files: list[StoredFile]
    ledger: str  # its path
    rows: int
    lines: Piece  # those that line dedup removed, each in the part where it first stood


def write_tables(
    phases: Phases,
    state: str,
    corpus: Corpus,
    mix: Mixture | None,
    tokenized: list[Tokenized],
) -> tuple[list[WrittenPart], Tally]:
    items = [(part, tokenized[n]["index"] if mix else None) for n, part in enumerate(corpus.parts)]
    written = phases.run(
        "ledger", state, _write_part, mix, corpus.tasks(items), publishes=(DOCUMENTS, LEDGER)
    )
    parts, tally = [], Tally()
    for documents, ledger, lines, counts in written:
        parts.append(
            WrittenPart(
                [StoredFile(**documents), StoredFile(**ledger)], ledger["path"], ledger["rows"], lines
            )
        )
        tally.counts.update({tuple(key): count for key, count in counts})
    return parts, tally


def _write_part(
    attempt: Attempt, mix: Mixture | None, item: tuple[Part, Piece | None]
) -> tuple[dict, dict, Piece, list]:
    part, index_piece = item
    index = read_table(attempt.root, [index_piece] if index_piece else [])
    fates = _mix_fates(mix, index) if mix and index else MIX_SCHEMA.empty_table()
    positions = index["position"] if index else pa.array([], pa.int64())
    tally, name = Tally(), f"part-{attempt.task.key}.parquet"
    with ExitStack() as stack:
        documents, ledger = (ParquetResult(attempt, stack, f"{kind}/{name}") for kind in (DOCUMENTS, LEDGER))
        lines = stack.enter_context(PieceWriter(attempt, "lines"))
        for table in gulps(part.batches(attempt.root)):
            aligned = fates.take(pc.index_in(table["position"], positions))
            for column in MIX_SCHEMA.names:
                table = table.append_column(column, aligned[column])
            tally.add(table)
            documents.write(_documents(table))
            ledger.write(_ledger(table))
            lines.write(_removed_lines(table))
            attempt.advance(len(table))
    return documents.entry.model_dump(), ledger.entry.model_dump(), lines.piece, list(tally.counts.items())


def _removed_lines(table: pa.Table) -> pa.Table:
    lines = pa.array([], REMOVED_LINE)
    if REMOVED_LINES in table.column_names:
        lines = table[REMOVED_LINES].combine_chunks().flatten()
    return pa.table(
        {"line": excerpts(lines.field("line"), LINE_CHARACTERS), "removed": lines.field("removed")}
    )


def _mix_fates(mix: Mixture, index: pa.Table) -> pa.Table:
    sampler = mix.sampler
    copies, held_out = mix.copies(index), sampler.held_out(index["text_hash"].to_numpy())
    split = pa.array(np.where(held_out, "validation", "train"), mask=~held_out & (copies == 0))
    groups = pa.array(sampler.names).take(sampler.groups(index))
    columns = [index["tokens"], groups, split, copies, mix.annealing_groups(index)]
    return pa.table(columns, MIX_SCHEMA.names).cast(MIX_SCHEMA)


def _documents(table: pa.Table) -> pa.Table:
    left_out = {*DOCUMENTS_FIRST, *INTERNAL, *ONLY_IN_LEDGER}
    rest = [name for name in table.column_names if name not in left_out and not name.endswith("_skipped")]
    return table.filter(table["reason"].is_null()).select([*DOCUMENTS_FIRST, *rest])


def _ledger(table: pa.Table) -> pa.Table:
    return table.select([name for name in table.column_names if name not in (*CONTENT, *INTERNAL)])
