"""The shards as a PyTorch dataset, for a trainer of the user's own."""

import itertools
import os
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch import distributed as dist
from torch.utils.data import IterableDataset, get_worker_info

from core.config import unknown_name
from core.errors import UsageError
from core.formats.shards import SPLITS
from tokenizer.vocabulary import Tokenizer
from training.data.stream import TokenStream
from training.ops.head.cross_entropy import IGNORED


class TokenDataset(IterableDataset[dict[str, Tensor]]):
    """Endless batches of packed documents from a run folder, for `model(**batch)` in transformers.

    Each item is a whole batch of `batch_size` rows of `length` tokens, so give a DataLoader
    `batch_size=None`. To resume after n batches, on any number of ranks, pass `start=dataset.position(n)`.
    """

    def __init__(
        self,
        folder: str | os.PathLike[str],
        length: int = 2048,
        batch_size: int = 1,
        *,
        start: int = 0,
        split: str = "train",
        seed: int | None = 0,
        tokenizer: str | os.PathLike[str] | None = None,
        rank: int | None = None,
        world_size: int | None = None,
    ) -> None:
        self._rank, self._ranks = _place(rank, world_size)
        for name, value, least in (("length", length, 2), ("batch_size", batch_size, 1), ("start", start, 0)):
            if not isinstance(value, int | np.integer) or value < least:
                raise UsageError(f"{name} must be a whole number of at least {least}, not {value!r}.")
        if split not in SPLITS:
            raise UsageError(unknown_name("split", split, SPLITS))
        self._length, self._batch_size, self._start = int(length), int(batch_size), int(start)
        self._stream = TokenStream(Path(folder), SPLITS[split], seed)
        self.tokens = self._stream.tokens  # in one pass
        if not self.tokens:
            raise UsageError(f"the {split} split of {folder} holds no tokens. Curate more input.")
        if tokenizer is not None:
            _check_tokenizer(tokenizer, self._stream)

    def position(self, batches: int) -> int:
        """The `start` that goes on from where every rank has taken `batches` batches."""
        return self._start + batches * self._ranks * self._batch_size * self._length

    def __iter__(self) -> Iterator[dict[str, Tensor]]:
        worker = get_worker_info()  # a DataLoader takes an item from each of its workers in turn
        for number in itertools.count(worker.id, worker.num_workers) if worker else itertools.count():
            yield self._batch(self.position(number) + self._rank * self._batch_size * self._length)

    def _batch(self, start: int) -> dict[str, Tensor]:
        rows = self._stream.rows(start, self._batch_size, self._length)
        firsts = np.repeat(np.cumsum(rows.lengths) - rows.lengths, rows.lengths)
        positions = (np.arange(len(firsts)) - firsts).reshape(rows.tokens.shape)
        return {
            "input_ids": torch.from_numpy(rows.tokens),
            "position_ids": torch.from_numpy(positions),
            "labels": torch.from_numpy(np.where(positions == 0, IGNORED, rows.tokens)),
            # With a cache, transformers lets documents see each other. A tensor, to have `to` too.
            "use_cache": torch.tensor(False),
        }


def _place(rank: int | None, world_size: int | None) -> tuple[int, int]:
    if rank is None and world_size is None:
        if dist.is_available() and dist.is_initialized():
            return dist.get_rank(), dist.get_world_size()
        # Under torchrun, a dataset may be made before the process group.
        rank, world_size = int(os.environ.get("RANK", 0)), int(os.environ.get("WORLD_SIZE", 1))
    if rank is None or world_size is None or not 0 <= rank < world_size:
        raise UsageError(
            f"give both rank and world_size, with rank the smaller; not {rank} and {world_size}."
        )
    return rank, world_size


def _check_tokenizer(name: str | os.PathLike[str], stream: TokenStream) -> None:
    if not isinstance(name, str | os.PathLike):
        raise UsageError(f"tokenizer takes a folder or a hub id, not a {type(name).__name__}.")
    if not Tokenizer.load(os.fspath(name)).reads_shards_of(stream.tokenizer.fingerprint):
        raise UsageError(
            f"the shards in {stream.folder} come from another tokenizer ({stream.tokenizer.name}) "
            f"than {name}. Use {stream.folder / 'tokenizer'}, "
            f"or repeat the run with --set tokenize.tokenizer={name}."
        )
