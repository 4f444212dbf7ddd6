"""The phases that turn a finished ledger into insights/ and index/."""

import math
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from upath import UPath

from core.formats.insights import INSIGHTS, table_path
from core.formats.ledger import INDEX, index_path
from core.formats.manifest import StoredFile, fingerprint
from core.formats.monitor import MonitorSettings
from core.urls import KEY_LIMIT
from pipeline.filters.pii import Pii, PiiSettings
from pipeline.insights.aggregates import SLICES, Aggregates
from pipeline.insights.excerpts import LINE_CHARACTERS, excerpts, masked
from pipeline.insights.index import index_rows, write_partition
from pipeline.insights.rules import rules_of, rules_table
from pipeline.ledger.tables import WrittenPart
from pipeline.stage import Stage
from pipeline.steps.parts import Corpus, Part, id_of
from pipeline.tasks.attempt import Attempt
from pipeline.tasks.exchange import even_starts, exchange
from pipeline.tasks.phases import Phases, numbered
from pipeline.tasks.pieces import Piece, bundles, publish_parquet, read_whole, write_piece

INSIGHTS_VERSION = 2  # raise it when the same ledger gives other tables
INDEX_PARTITION_BYTES = 128 << 20
SUMMED_AT_ONCE = 20_000  # records: a task has the fixed cost of some thousand, so small parts share one
MERGED_AT_ONCE = 64
MOST_SAMPLING_TASKS = 256
EXCERPTS_IN_A_GROUP = 128
SHOWN = ["id", "url", *SLICES, "twin", "twin_run", "text_bytes"]

Tables = dict[str, Piece]  # by the name of an aggregate


def write_insights(
    phases: Phases,
    state: str,
    corpus: Corpus,
    written: list[WrittenPart],
    stages: Sequence[Stage],
    monitor: MonitorSettings,
    excerpt_one_in: int,
) -> list[StoredFile]:
    state = fingerprint(state, INSIGHTS_VERSION, monitor.samples, monitor.seed)
    aggregates = Aggregates(rules_of(stages), monitor.samples, monitor.seed, excerpt_one_in)
    first_ids = [id_of(p.first_doc, corpus.file_keys, corpus.file_starts) for p in corpus.parts]
    masking = next((stage for stage in stages if isinstance(stage, Pii)), Pii(PiiSettings()))

    def from_work_files(ids: list[str]) -> list[Piece]:
        wanted = _wanted_by_task(ids, corpus.parts, first_ids)
        return phases.run("sample", state, _collect_excerpts, masking, numbered(wanted))

    return sum_up_ledger(phases, state, written, first_ids, aggregates, masking, from_work_files)


def sum_up_ledger(
    phases: Phases,
    state: str,
    written: list[WrittenPart],
    first_ids: list[str],
    aggregates: Aggregates,
    masking: Pii,
    excerpts_of: Callable[[list[str]], list[Piece]],
) -> list[StoredFile]:
    """`excerpts_of` is given the sampled ids, in order."""
    with (phases.root / written[0].ledger).open("rb") as stream:
        schema = pq.read_schema(stream)

    tasks = numbered(list(bundles(written, lambda part: part.rows, SUMMED_AT_ONCE)))
    parts: list[Tables] = phases.run("summary", state, _sum_up, aggregates, tasks)
    urls = [tables.pop("index") for tables in parts]
    partitions = math.ceil(sum(piece["bytes"] for piece in urls) / INDEX_PARTITION_BYTES)
    first_keys = even_starts(max(1, partitions), 0, KEY_LIMIT)
    items = list(
        zip(first_keys, exchange(phases, "index exchange", state, urls, "key", first_keys), strict=True)
    )
    shared = (aggregates, index_rows(schema.empty_table()).schema)
    indexed = phases.run("index", state, write_partition, shared, numbered(items), publishes=[INDEX])
    merged = _merge(phases, state, aggregates, [*parts, *({"sites": sites} for _, sites in indexed)])

    texts = excerpts_of(_sampled_ids(phases.root, merged))

    files = {
        "path": [*(part.ledger for part in written), *(index_path("pages", key) for key in first_keys)],
        "first": [*first_ids, *(f"{key:016x}" for key in first_keys)],
    }
    ready = {"files": pa.table(files), "rules": rules_table(aggregates.rules, schema)}
    task = numbered([_Unpublished(ready, merged, texts)], ["the whole corpus"])
    [entries] = phases.run("insights", state, _publish, masking, task, publishes=[INSIGHTS])
    return [StoredFile(**entry) for entry in (*entries, *(e for own, _ in indexed for e in own))]


def _sum_up(attempt: Attempt, aggregates: Aggregates, parts: list[WrittenPart]) -> Tables:
    def read(part: WrittenPart) -> pa.Table:
        with (attempt.root / part.ledger).open("rb") as stream:
            return pq.ParquetFile(stream).read(use_threads=False)

    ledger = pa.concat_tables(map(read, parts)).combine_chunks()
    lines = pa.concat_tables(read_whole(attempt.root, part.lines) for part in parts)
    tables = aggregates.of_part(ledger, lines)
    attempt.advance(len(ledger))
    return _stored(attempt, tables | {"index": index_rows(ledger)})


def _stored(attempt: Attempt, tables: dict[str, pa.Table]) -> Tables:
    return {name: write_piece(attempt, name, [table]) for name, table in tables.items()}


def _merge(phases: Phases, state: str, aggregates: Aggregates, parts: list[Tables]) -> Tables:
    """In levels, so that no task reads more than MERGED_AT_ONCE of them."""
    while len(parts) > 1:
        groups = [parts[n : n + MERGED_AT_ONCE] for n in range(0, len(parts), MERGED_AT_ONCE)]
        parts = phases.run("merge", f"{state}-{len(groups)}", _merge_group, aggregates, numbered(groups))
    return parts[0]


def _merge_group(attempt: Attempt, aggregates: Aggregates, group: list[Tables]) -> Tables:
    by_name = defaultdict(list)
    for tables in group:
        for name, piece in tables.items():
            by_name[name].append(read_whole(attempt.root, piece))
    return _stored(attempt, aggregates.merge(by_name))


def _sampled_ids(root: UPath, merged: Tables) -> list[str]:
    samples, neighbours = read_whole(root, merged["samples"]), read_whole(root, merged["neighbours"])
    ids = {
        *samples["id"].to_pylist(),
        *samples["twin"].drop_null().to_pylist(),
        *neighbours["id"].to_pylist(),
    }
    return sorted(ids)


def _wanted_by_task(
    ids: list[str], parts: list[Part], first_ids: list[str]
) -> list[list[tuple[Part, list[str]]]]:
    """The first part is always among them, which gives the excerpts their schema."""
    by_part: dict[int, list[str]] = {0: []}
    for wanted in ids:
        by_part.setdefault(bisect_right(first_ids, wanted) - 1, []).append(wanted)
    pairs = [(parts[number], own) for number, own in by_part.items()]
    step = max(8, math.ceil(len(pairs) / MOST_SAMPLING_TASKS))
    return [pairs[n : n + step] for n in range(0, len(pairs), step)]


def _collect_excerpts(attempt: Attempt, masking: Pii, parts: list[tuple[Part, list[str]]]) -> Piece:
    def tables() -> Iterator[pa.RecordBatch]:
        for part, ids in parts:
            wanted = pa.array(ids, pa.string())
            for batch in part.batches(attempt.root):
                rows = batch.filter(pc.is_in(batch["id"], wanted))
                texts = pc.coalesce(excerpts(rows["text"]), rows["excerpt"])
                shown = [name for name in SHOWN if name in rows.column_names]
                yield rows.select(shown).append_column("text", masked(texts, masking))

    return write_piece(attempt, "excerpts", tables())


@dataclass(frozen=True)
class _Unpublished:
    ready: dict[str, pa.Table]
    merged: Tables
    excerpts: list[Piece]


def _publish(attempt: Attempt, masking: Pii, item: _Unpublished) -> list[dict]:
    tables = item.ready | {name: read_whole(attempt.root, piece) for name, piece in item.merged.items()}
    lines = tables["lines"]
    tables["lines"] = lines.set_column(
        0, "line", masked(lines["line"].combine_chunks(), masking, LINE_CHARACTERS)
    )
    texts = pa.concat_tables(read_whole(attempt.root, piece) for piece in item.excerpts)
    return [
        *(publish_parquet(attempt, table_path(name), [table]) for name, table in tables.items()),
        publish_parquet(attempt, table_path("excerpts"), [texts], EXCERPTS_IN_A_GROUP),
    ]
