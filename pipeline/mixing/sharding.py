"""Mix the tokenized documents, shuffle them across the whole corpus, and cut them into even shards."""

import math
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from functools import partial
from itertools import accumulate, chain, groupby, islice

import numpy as np
import pyarrow as pa
from upath import UPath

from core.formats.manifest import StoredFile, TokenizerInfo
from core.formats.shards import ANNEALING, TRAIN, VALIDATION, shard_schema
from core.hashing import scramble
from pipeline.mixing.annealing import BestFirst, Mixture
from pipeline.mixing.mix import Quota, Sampler
from pipeline.mixing.tokenizing import Tokenized
from pipeline.tasks.attempt import Attempt
from pipeline.tasks.exchange import even_starts, exchange
from pipeline.tasks.phases import Phases, numbered
from pipeline.tasks.pieces import Piece, gulps, read_batches, read_table

PARTITION_TOKENS = 4_000_000  # sorted in memory
ROWS_PER_BATCH = 1024
SPLIT_KEYS = 1 << 62  # each split has a range of the shuffle's keys that is this wide


def plan_mix(phases: Phases, state: str, sampler: Sampler, tokenized: list[Tokenized]) -> Mixture:
    indexes = [part["index"] for part in tokenized]
    [found] = phases.run("mix", state, _find_quotas, sampler, numbered([indexes], ["the whole corpus"]))
    return Mixture(sampler, *([Quota(**quota) for quota in quotas] for quotas in found))


def _find_quotas(attempt: Attempt, sampler: Sampler, indexes: list[Piece]) -> list[list[dict]]:
    def read_index() -> Iterator[pa.Table]:
        return gulps(read_batches(attempt.root, indexes))

    with attempt.timing("mix"):
        main = sampler.quotas(read_index)
        used = sum(min(quota.asked, round(quota.available * sampler.mix.max_epochs)) for quota in main)
        best = BestFirst.beside(sampler, used)
        return [list(map(asdict, quotas)) for quotas in (main, best.quotas(read_index) if best else [])]


@dataclass(frozen=True)
class ShardRun:
    """Neighbouring shards for one task to write. A document goes to the shard that it starts in."""

    split: str
    first_number: int
    edges: list[int]  # of its shards, as offsets among the split's tokens
    partitions: list[list[Piece]]
    first_offset: int  # of the first partition


def write_shards(
    phases: Phases, state: str, mixture: Mixture, tokenized: list[Tokenized], tokenizer: TokenizerInfo
) -> list[StoredFile]:
    pieces = [part["ids"] for part in tokenized]
    tokens = {
        TRAIN: sum(quota.most_tokens for quota in mixture.quotas),
        VALIDATION: sum(piece["tokens"] for piece in pieces)
        - sum(quota.available for quota in mixture.quotas),
    }
    if mixture.annealing:
        tokens[ANNEALING] = sum(quota.most_tokens for quota in mixture.annealing)
    starts = {
        split: even_starts(count // PARTITION_TOKENS + 1, n * SPLIT_KEYS, (n + 1) * SPLIT_KEYS)
        for n, (split, count) in enumerate(tokens.items())
    }
    first_keys = list(chain.from_iterable(starts.values()))
    partitions = iter(exchange(phases, "shuffle", state, pieces, "key", first_keys, partial(_deal, mixture)))

    size = mixture.sampler.tokenize.shard_tokens
    runs = [
        run
        for split, own in starts.items()
        for run in _shard_runs(split, list(islice(partitions, len(own))), size)
    ]
    written = phases.run("shard", state, _write_run, tokenizer, numbered(runs), publishes=list(tokens))
    return [StoredFile(**file) for files in written for file in files]


def _deal(mixture: Mixture, rows: pa.Table) -> Iterator[pa.Table]:
    """Each document once for each of its copies, with a key that is its place in its split's shuffle."""
    by_split = (
        mixture.copies(rows),
        mixture.sampler.held_out(rows["text_hash"].to_numpy()),
        mixture.annealing_groups(rows).is_valid().to_numpy(zero_copy_only=False),
    )
    draws = mixture.sampler.draws(rows)
    rows = rows.select(["id", "language", "domain", "input_ids", "tokens"])
    for split, copies in enumerate(by_split):
        for copy in range(int(copies.max())):
            keys = scramble(draws, copy) >> np.uint64(2) | np.uint64(split * SPLIT_KEYS)
            yield rows.append_column("key", pa.array(keys)).filter(copies > copy)


def _shard_runs(split: str, partitions: list[list[Piece]], shard_tokens: int) -> Iterator[ShardRun]:
    offsets = [0, *accumulate(sum(piece["tokens"] for piece in pieces) for pieces in partitions)]
    total, rows = offsets[-1], sum(piece["rows"] for pieces in partitions for piece in pieces)
    shards = max(1, min(math.ceil(total / shard_tokens), rows))
    step = max(1, PARTITION_TOKENS // shard_tokens)
    for first in range(0, shards, step):
        edges = [total * number // shards for number in range(first, min(first + step, shards) + 1)]
        low = int(np.searchsorted(offsets[1:], edges[0], side="right"))
        high = int(np.searchsorted(offsets, edges[-1]))
        yield ShardRun(split, first, edges, partitions[low:high], offsets[low])


def _shuffled(root: UPath, run: ShardRun) -> Iterator[tuple[int, pa.Table]]:
    """The run's documents in order, in tables that each lie within one shard, with that shard's number."""
    offset = run.first_offset
    for pieces in run.partitions:
        if (table := read_table(root, pieces)) is None:
            continue
        table = table.sort_by([("key", "ascending"), ("id", "ascending")])
        tokens = table["tokens"].to_numpy()
        cuts = np.searchsorted(offset + np.cumsum(tokens) - tokens, run.edges)
        offset += int(tokens.sum())
        for shard in np.flatnonzero(np.diff(cuts)):
            yield run.first_number + int(shard), table.slice(cuts[shard], cuts[shard + 1] - cuts[shard])


def _write_run(attempt: Attempt, tokenizer: TokenizerInfo, run: ShardRun) -> list[dict]:
    schema, files = shard_schema(tokenizer), []
    # An empty split still gets a file, so that readers find its schema.
    shards = groupby(_shuffled(attempt.root, run), key=lambda pair: pair[0]) if run.edges[-1] else [(0, ())]
    for number, tables in shards:
        rows = tokens = 0
        path = f"{run.split}/shard-{number:05d}.arrow"
        with attempt.publish(path) as (stream, entry), pa.ipc.new_file(stream, schema) as writer:
            for _, table in tables:
                writer.write_table(table.select(schema.names).combine_chunks().cast(schema), ROWS_PER_BATCH)
                rows, tokens = rows + len(table), tokens + int(table["tokens"].to_numpy().sum())
        files.append(entry.model_dump() | {"rows": rows, "tokens": tokens})
    return files
