"""Rewrite the tables and shards that hold listed pages. Each file is replaced whole, and may be so again."""

from collections.abc import Iterator

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from upath import UPath

from core.formats.ledger import DOCUMENTS, LEDGER
from core.formats.manifest import StoredFile
from core.formats.shards import SPLITS
from pipeline.ledger.tables import WrittenPart
from pipeline.ledger.tally import Tally
from pipeline.takedown.listing import TAKEDOWN, Takedowns
from pipeline.tasks.attempt import Attempt, Task
from pipeline.tasks.phases import Phases, numbered
from pipeline.tasks.pieces import Piece, publish_parquet, read_batches, read_whole, write_piece

NO_LINES = pa.schema({"line": pa.string(), "removed": pa.int64()}).empty_table()


def _ledgers(files: list[StoredFile]) -> list[StoredFile]:
    """In the order of their ids."""
    ledgers = [file for file in files if file.path.startswith(f"{LEDGER}/")]
    return sorted(ledgers, key=lambda file: (len(file.path), file.path))


def count_listed(phases: Phases, state: str, files: list[StoredFile], listed: Takedowns) -> list[int]:
    """For each part of the ledger, its listed records, kept or not. Changes no result."""
    paths = [file.path for file in _ledgers(files)]
    return phases.run("takedown search", state, _count_listed, listed, numbered(paths, paths))


def _count_listed(attempt: Attempt, listed: Takedowns, path: str) -> int:
    count = 0
    for table in _row_groups(attempt.root / path, ["url"]):
        count += len(table) - listed.reasons(table["url"]).null_count
        attempt.advance(len(table))
    return count


def rewrite_tables(
    phases: Phases, state: str, files: list[StoredFile], listed: Takedowns, counts: list[int]
) -> tuple[list[WrittenPart], Tally, list[Piece]]:
    """The parts as they are now, their counts, and the ids that this or an earlier takedown removed."""
    ledgers = _ledgers(files)
    items = [(file.path, bool(count)) for file, count in zip(ledgers, counts, strict=True)]
    done = phases.run("takedown", state, _rewrite_part, listed, numbered(items, [path for path, _ in items]))
    # Nobody knows which site a removed line came from, so the list of them goes.
    [lines] = phases.run("takedown lines", state, _no_lines, None, [Task("none", "no input", None)])
    parts, tally = [], Tally()
    for file, (entries, _, fates) in zip(ledgers, done, strict=True):
        parts.append(WrittenPart([StoredFile(**e) for e in entries], file.path, file.rows or 0, lines))
        tally.counts.update({tuple(key): count for key, count in fates})
    return parts, tally, [ids for _, ids, _ in done]


def _no_lines(attempt: Attempt, *_: None) -> Piece:
    return write_piece(attempt, "lines", [NO_LINES])


def _rewrite_part(
    attempt: Attempt, listed: Takedowns, item: tuple[str, bool]
) -> tuple[list[dict], Piece, list]:
    (ledger, has_listed), entries = item, []
    if has_listed:
        documents = DOCUMENTS + ledger.removeprefix(LEDGER)
        kept = (t.filter(listed.reasons(t["url"]).is_null()) for t in _row_groups(attempt.root / documents))
        entries = [
            publish_parquet(attempt, documents, kept),
            publish_parquet(attempt, ledger, map(listed.marked, _row_groups(attempt.root / ledger))),
        ]
    tally, taken = Tally(), []
    for table in _row_groups(attempt.root / ledger):
        tally.add(table)
        offered = table.filter(pc.field("split").is_null() | (pc.field("split") == "train"))
        tally.add_up("available", offered["mix_group"], offered["tokens"])
        taken.append(table.select(["id"]).filter(pc.equal(table["stage"], TAKEDOWN)))
        attempt.advance(len(table))
    return entries, write_piece(attempt, "ids", filter(len, taken)), list(tally.counts.items())


def _row_groups(path: UPath, columns: list[str] | None = None) -> Iterator[pa.Table]:
    """A file without any gives its schema."""
    with path.open("rb") as stream:
        file = pq.ParquetFile(stream)
        for number in range(file.num_row_groups):
            yield file.read_row_group(number, columns, use_threads=False)
        if not file.num_row_groups:
            yield file.read(columns, use_threads=False)


def rewrite_shards(phases: Phases, state: str, files: list[StoredFile], ids: list[Piece]) -> list[StoredFile]:
    """Those that changed. The other documents keep their order."""
    shards = [file for file in files if file.path.split("/")[0] in SPLITS.values()]
    if not (shards and any(piece["rows"] for piece in ids)):
        return []
    [taken] = phases.run("takedown ids", state, _gather, None, numbered([ids], ["the whole corpus"]))
    tasks = numbered(shards, [shard.path for shard in shards])
    return [StoredFile(**e) for e in phases.run("takedown shards", state, _rewrite_shard, taken, tasks) if e]


def _gather(attempt: Attempt, _: None, pieces: list[Piece]) -> Piece:
    return write_piece(attempt, "ids", read_batches(attempt.root, pieces))


def _rewrite_shard(attempt: Attempt, taken: Piece, shard: StoredFile) -> dict | None:
    with (attempt.root / shard.path).open("rb") as source:
        ids = pa.ipc.open_file(source, options=pa.ipc.IpcReadOptions(included_fields=[0])).read_all()["id"]
        stays = pc.invert(pc.is_in(ids, read_whole(attempt.root, taken)["id"])).combine_chunks()
        attempt.advance(len(ids))
        if stays.true_count == len(ids) == shard.rows:  # it has fewer if a killed takedown replaced it
            return None
        reader, first, tokens = pa.ipc.open_file(source), 0, 0
        with attempt.publish(shard.path) as (stream, entry), pa.ipc.new_file(stream, reader.schema) as writer:
            for batch in map(reader.get_batch, range(reader.num_record_batches)):
                kept, first = batch.filter(stays[first : first + len(batch)]), first + len(batch)
                if len(kept):
                    writer.write_batch(kept)
                    tokens += pc.sum(pc.list_value_length(kept["input_ids"])).as_py()
    return entry.model_dump() | {"rows": stays.true_count, "tokens": tokens}
