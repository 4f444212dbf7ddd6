"""A split's tokens as an endless stream that is a pure function of position."""

from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from core.errors import UsageError
from core.formats.shards import TRAIN
from training.data.shard_files import LABELS, MappedShard, check_size, load_manifest, open_shard
from training.ops.head.cross_entropy import IGNORED

MAPPED_SHARDS = 4  # reading moves forward, so a few are enough
SCHEMAS_CHECKED_AT_START = 64  # the others are checked when they are reached, or by `verify`
_SEEDS = 1 << 32


@dataclass(frozen=True)
class Span:
    """The lists have an entry for each piece of a document, in order."""

    ids: np.ndarray  # (count,) int64
    lengths: list[int]
    documents: list[str]
    languages: list[str | None]  # None where the run skipped that stage
    domains: list[str | None]


@dataclass(frozen=True)
class PackedRows:
    """`documents` has an entry for each piece of a document within a row, as `lengths` has with a mask."""

    tokens: np.ndarray  # (rows, length) int64
    targets: np.ndarray  # the same, one token later
    lengths: tuple[int, ...]  # of the spans that attention stays within, row after row
    documents: list[str]


class TokenStream:
    """Each pass shuffles the shards, and each shard's documents. With no seed they keep their order."""

    def __init__(self, folder: Path, split: str = TRAIN, seed: int | None = 0) -> None:
        if seed is not None and not 0 <= seed < _SEEDS:
            raise UsageError(f"the seed must be from 0 to {_SEEDS - 1:,}, not {seed}.")
        self.folder, self.split, self.seed = Path(folder).expanduser().absolute(), split, seed
        self.manifest, self.tokenizer = load_manifest(self.folder)
        self._shards = [file for file in self.manifest.files if file.path.startswith(f"{split}/")]
        for shard in self._shards:
            check_size(self.folder, shard)
        self.verify(every=len(self._shards) // SCHEMAS_CHECKED_AT_START + 1)
        self._sizes = np.array([shard.tokens or 0 for shard in self._shards], np.int64)
        self.tokens = int(self._sizes.sum())  # in one pass
        self.fingerprint = self.manifest.shards_fingerprint(split)
        self._start_caches()

    def verify(self, every: int = 1) -> None:
        """Check that the shards open, and have this format and tokenizer."""
        for shard in self._shards[::every]:
            with open_shard(self.folder / shard.path, self.tokenizer, UsageError):
                pass

    def read(self, start: int, count: int) -> Span:
        if start < 0 or count < 0:
            raise ValueError(f"cannot read {count} tokens at position {start}")
        if count and not self.tokens:
            raise UsageError(f"{self.folder / self.split} holds no tokens. Curate more input.")
        span = Span(np.empty(count, np.int64), [], [], [], [])
        done = 0
        while done < count:
            epoch, offset = divmod(start + done, self.tokens)
            shards, edges = self._shard_order(epoch)
            place = int(np.searchsorted(edges, offset, side="right")) - 1
            taken = min(count - done, int(edges[place + 1]) - offset)
            self._copy(epoch, int(shards[place]), offset - int(edges[place]), span, slice(done, done + taken))
            done += taken
        return span

    def rows(self, start: int, rows: int, length: int, document_mask: bool = True) -> PackedRows:
        """Row r holds the positions from `start + r * length` on."""
        total = rows * length
        span = self.read(start, total + 1)
        targets = span.ids[1:].copy()
        document_ends = np.cumsum(span.lengths)
        if document_mask:  # one document says nothing about the next
            targets[document_ends[:-1] - 1] = IGNORED
        ends = np.union1d(document_ends[:-1], np.arange(1, rows + 1) * length)
        pieces = np.searchsorted(document_ends, ends).tolist()
        return PackedRows(
            tokens=span.ids[:-1].reshape(rows, length),
            targets=targets.reshape(rows, length),
            lengths=tuple(np.diff(ends, prepend=0).tolist()) if document_mask else (length,) * rows,
            documents=[span.documents[piece] for piece in pieces],
        )

    def _copy(self, epoch: int, number: int, offset: int, span: Span, target: slice) -> None:
        """Fill `target` from one shard, starting `offset` tokens into its order for this pass."""
        shard, (order, edges) = self._mapped(number), self._document_order(epoch, number)
        end = offset + target.stop - target.start
        first, last = np.searchsorted(edges, [offset, end - 1], side="right") - 1
        documents, cuts = order[first : last + 1], edges[first : last + 2].clip(offset, end)
        lengths = np.diff(cuts)
        span.ids[target] = shard.ids(documents, cuts[:-1] - edges[first : last + 1], lengths)
        span.lengths.extend(lengths.tolist())
        labels = shard.labels.take(documents)
        columns: list[list[Any]] = [span.documents, span.languages, span.domains]
        for name, values in zip(LABELS, columns, strict=True):
            values.extend(labels[name].to_pylist())

    def _shuffled(self, sizes: np.ndarray, epoch: int, *key: int) -> tuple[np.ndarray, np.ndarray]:
        """An order, and the offsets at which its members start and the last one ends."""
        order = np.arange(len(sizes))
        if self.seed is not None:  # unlike Generator, RandomState gives the same draws in every NumPy
            np.random.RandomState([self.seed, epoch % _SEEDS, *key]).shuffle(order)
        return order, np.concatenate([[0], np.cumsum(sizes[order])])

    def _start_caches(self) -> None:
        recent = lru_cache(MAPPED_SHARDS)
        self._mapped = recent(lambda number: MappedShard(self.folder, self._shards[number], self.tokenizer))
        self._shard_order = recent(lambda epoch: self._shuffled(self._sizes, epoch))
        self._document_order = recent(
            lambda epoch, number: self._shuffled(self._mapped(number).lengths, epoch, number)
        )

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if not hasattr(value, "cache_info")}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._start_caches()
