"""A step's microbatches for one rank. They follow from the step alone, so any number of ranks can resume."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Protocol

import numpy as np
import pyarrow as pa
import torch

from training.config.schedule import Step
from training.data.batch import Batch, Comparisons, Counts
from training.data.packing import packed
from training.data.row_order import row_starts
from training.data.stream import TokenStream
from training.ops.attention import Documents
from training.ops.head.cross_entropy import IGNORED


@dataclass(frozen=True)
class Share:
    """Which part of a step a rank takes, and in what pieces. A team of ranks counts as one."""

    rank: int
    ranks: int
    micro_batch_tokens: int

    def of_rows(self, starts: Sequence[int], length: int) -> list[Sequence[int]]:
        """The rank's run of the rows, cut into microbatches."""
        own = starts[len(starts) * self.rank // self.ranks : len(starts) * (self.rank + 1) // self.ranks]
        size = max(1, self.micro_batch_tokens // length)
        return [own[first : first + size] for first in range(0, len(own), size)]


class Source(Protocol):
    def training(self, step: Step, share: Share) -> list[Batch]: ...

    def validation(self, length: int, most_tokens: int, share: Share) -> list[Batch]: ...


@dataclass(frozen=True)
class TokenSource:
    main: TokenStream
    annealing: TokenStream
    held_out: TokenStream
    document_mask: bool

    def training(self, step: Step, share: Share) -> list[Batch]:
        stream = self.annealing if step.stretch.annealing else self.main
        starts, length = row_starts(step, stream.tokens, stream.seed or 0), step.stretch.sequence_length
        return [self._batch(stream, group, length) for group in share.of_rows(starts.tolist(), length)]

    def validation(self, length: int, most_tokens: int, share: Share) -> list[Batch]:
        end = min(most_tokens, self.held_out.tokens)
        groups = self.validation_rows(length, most_tokens, share)
        return [
            self._batch(self.held_out, group, length, max(0, group[-1] + length - end)) for group in groups
        ]

    def validation_rows(self, length: int, most_tokens: int, share: Share) -> list[Sequence[int]]:
        return share.of_rows(range(0, min(most_tokens, self.held_out.tokens), length), length)

    def _batch(self, stream: TokenStream, starts: Sequence[int], length: int, excess: int = 0) -> Batch:
        """The last row's last `excess` tokens are not scored."""
        rows = [stream.rows(start, 1, length, self.document_mask) for start in starts]
        targets, tokens = np.concatenate([row.targets for row in rows]), len(rows) * length - excess
        targets.flat[tokens:] = IGNORED
        lengths = [span for row in rows for span in row.lengths]
        return Batch(
            torch.from_numpy(np.concatenate([row.tokens for row in rows])),
            torch.from_numpy(targets),
            Documents.of(lengths, longest=length) if self.document_mask else None,
            Counts(tokens, int(np.count_nonzero(targets != IGNORED)), attended=tokens * length),
            tuple(name for row in rows for name in row.documents),
        )


@dataclass
class Examples:
    """An Arrow file with a row for each example, in two splits."""

    file: Path
    train: np.ndarray  # the splits' indexes in the file
    held_out: np.ndarray
    seed: int

    def at(self, position: int, count: int) -> np.ndarray:
        """Examples of the endless stream in which each epoch has its own order."""
        first, offset = divmod(position, len(self.train))
        epochs = range(first, (position + count - 1) // len(self.train) + 1)
        orders = [np.random.RandomState([self.seed, epoch]).permutation(self.train) for epoch in epochs]
        return np.concatenate(orders)[offset : offset + count]

    def held_out_within(self, most_tokens: int) -> np.ndarray:
        return self.held_out[: max(1, (np.cumsum(self._tokens[self.held_out]) <= most_tokens).sum())]

    @property
    def longest(self) -> int:
        return int(self._tokens.max())

    def row(self, example: int) -> dict[str, Any]:
        return self._table.slice(example, 1).to_pylist()[0]

    def __getstate__(self) -> dict[str, Any]:
        """Another process maps the file for itself, where a pickle would copy it."""
        return {key: value for key, value in vars(self).items() if key not in ("_table", "_tokens")}

    @cached_property
    def _table(self) -> pa.Table:
        return pa.ipc.open_file(pa.memory_map(str(self.file))).read_all()

    @cached_property
    def _tokens(self) -> np.ndarray:
        return self._table["tokens"].to_numpy()


@dataclass
class ExampleSource(Examples):
    """Over a file of `write_examples`. Examples are packed whole, a pair's two sequences side by side."""

    reference: np.ndarray | None = None  # (examples, 2), once the objective has computed it

    def training(self, step: Step, share: Share) -> list[Batch]:
        return self.batches(self.at(step.position, step.stretch.size), share)

    def validation(self, length: int, most_tokens: int, share: Share) -> list[Batch]:
        return self.batches(self.held_out_within(most_tokens), share)

    def batches(self, examples: np.ndarray, share: Share) -> list[Batch]:
        return [self.batch(group) for group in self.groups(examples, share)]

    def groups(self, examples: np.ndarray, share: Share) -> list[list[int]]:
        own = examples[share.rank :: share.ranks].tolist()
        return packed(own, lambda example: int(self._tokens[example]), share.micro_batch_tokens)

    def batch(self, examples: Sequence[int]) -> Batch:
        rows = [self.row(example) for example in examples]
        sequences = [np.array(ids, np.int64) for row in rows for ids in row["input_ids"]]
        scored = [np.array(flags[1:]) for row in rows for flags in row["scored"]]
        targets = [np.where(flags, ids[1:], IGNORED) for ids, flags in zip(sequences, scored, strict=True)]
        lengths, counted = [len(each) for each in targets], [int(flags.sum()) for flags in scored]
        pairs = len(sequences) - len(rows)
        return Batch(
            torch.from_numpy(np.concatenate([ids[:-1] for ids in sequences]))[None],
            torch.from_numpy(np.concatenate(targets))[None],
            Documents.of(lengths),
            Counts(sum(lengths), sum(counted), pairs, sum(counted[::2]), sum(n * n for n in lengths)),
            tuple(f"row {row['row']}" for row in rows),
            None if self.reference is None else torch.from_numpy(self.reference[examples]).flatten(),
        )


class RankingSource(ExampleSource):
    """A reward model reads each chat to its very end, and has one target there."""

    def batch(self, examples: Sequence[int]) -> Batch:
        rows = [self.row(example) for example in examples]
        lengths, first = [len(ids) for row in rows for ids in row["input_ids"]], 0
        compared: list[tuple[int, int, float]] = []
        for ranks in (np.array(row["ranks"]) for row in rows):
            pairs = (first + np.argwhere(ranks[:, None] < ranks)).tolist()
            compared += [(better, worse, 1 / len(pairs)) for better, worse in pairs]
            first += len(ranks)
        tokens = torch.tensor([[id_ for row in rows for ids in row["input_ids"] for id_ in ids]])
        return Batch(
            tokens,
            torch.full_like(tokens, IGNORED),
            Documents.of(lengths),
            Counts(sum(lengths), len(lengths), len(rows), attended=sum(n * n for n in lengths)),
            tuple(f"row {row['row']}" for row in rows),
            comparisons=Comparisons(*map(torch.tensor, zip(*compared, strict=True))),
        )
