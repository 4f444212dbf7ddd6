"""How many times each document goes into the training split."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from core.errors import RunError
from core.hashing import scramble
from pipeline.mixing.settings import Group, MixSettings, TokenizeSettings

EVERYTHING = MixSettings(shares={"all": 1.0}, groups={"all": Group()})  # a run without `mix`
NO_GROUP = "(no group)"
BIN_BITS = 12


@dataclass(frozen=True)
class Quota:
    """A group is used `epochs` whole times, and once more where a document's draw is under `cut`."""

    name: str
    share: float
    available: int
    asked: int
    epochs: int
    cut: int

    @property
    def most_tokens(self) -> int:
        return min(self.asked, self.available * (self.epochs + 1))


@dataclass(frozen=True)
class Sampler:
    """Reads index rows: `id_hash`, `text_hash`, `language`, `domain`, `source_name`, `score` and `tokens`."""

    mix: MixSettings
    tokenize: TokenizeSettings

    @property
    def names(self) -> list[str]:
        return [*self.mix.rules(), NO_GROUP]

    def groups(self, rows: pa.Table) -> np.ndarray:
        """Positions in `names`."""
        language, domain = rows["language"].fill_null("en"), rows["domain"].fill_null("general")
        fits = [
            _among(language, rule.languages)
            & ~_among(language, rule.except_languages)
            & _among(domain, rule.domains)
            & _among(rows["source_name"], rule.sources)
            for rule in self.mix.rules().values()
        ]
        return np.select(fits, range(len(fits)), len(fits))

    def held_out(self, text_hashes: np.ndarray) -> np.ndarray:
        """By text, not id or seed: copies fall on one side, and a document stays there in every run."""
        return text_hashes < np.uint64(int(self.tokenize.validation_fraction * 2**64))

    def draws(self, rows: pa.Table) -> np.ndarray:
        return scramble(rows["id_hash"].to_numpy(), self.tokenize.seed) >> np.uint64(1)

    def copies(self, rows: pa.Table, quotas: list[Quota]) -> np.ndarray:
        """In the training split: 0 for a document that is held out or sampled away."""
        groups = self.groups(rows)
        epochs = np.array([quota.epochs for quota in quotas])[groups]
        cuts = np.array([quota.cut for quota in quotas], np.uint64)[groups]
        return np.where(self.held_out(rows["text_hash"].to_numpy()), 0, epochs + (self.draws(rows) < cuts))

    def quotas(self, read_index: Callable[[], Iterator[pa.Table]]) -> list[Quota]:
        """Exact to half a document in bounded memory: a histogram of draws, then a look into one bin."""
        shift = np.uint64(63 - BIN_BITS)
        histogram = np.zeros((len(self.names), 1 << BIN_BITS), np.int64)
        for groups, draws, tokens in self._candidates(read_index):
            np.add.at(histogram, (groups, (draws >> shift).astype(np.int64)), tokens)
        available = histogram.sum(axis=1)
        shares = np.array([*(self.mix.shares[name] for name in self.mix.rules()), 0.0])
        shares /= shares.sum()
        asked, used = self._allocate(shares, available)
        epochs, rest = np.divmod(used, np.maximum(available, 1))

        below = histogram.cumsum(axis=1) - histogram
        last_bin = (below < rest[:, None]).sum(axis=1) - 1  # -1 where whole epochs are enough
        found = [(np.empty(0, np.int64), np.empty(0, np.uint64), np.empty(0, np.int64))]
        for groups, draws, tokens in self._candidates(read_index) if rest.any() else ():
            inside = (draws >> shift).astype(np.int64) == last_bin[groups]
            found.append((groups[inside], draws[inside], tokens[inside]))
        groups, draws, tokens = (np.concatenate(column) for column in zip(*found, strict=True))

        quotas = []
        for n, name in enumerate(self.names):
            cut = (
                _cut(draws[groups == n], tokens[groups == n], rest[n] - below[n, last_bin[n]])
                if rest[n]
                else 0
            )
            quotas.append(
                Quota(name, float(shares[n]), int(available[n]), int(asked[n]), int(epochs[n]), cut)
            )
        return quotas

    def _allocate(self, shares: np.ndarray, available: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return allocate(self.mix, self.names, shares, available)

    def _candidates(
        self, read_index: Callable[[], Iterator[pa.Table]]
    ) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        for rows in read_index():
            rows = rows.filter(~self.held_out(rows["text_hash"].to_numpy()))
            yield self.groups(rows), self.draws(rows), rows["tokens"].to_numpy()


def allocate(
    mix: MixSettings, names: list[str], shares: np.ndarray, available: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The tokens that each group's share asks for, and those it can give."""
    wanted, limit = shares > 0, available * mix.max_epochs
    present = np.flatnonzero(wanted & (available > 0))
    if available.any() and not len(present):
        raise RunError("no kept document is in a group that has a share. Change mix.shares, or --skip mix.")
    total = float(mix.tokens or 0)
    if not mix.tokens and len(present):
        anchor = max(present, key=lambda n: (shares[n], available[n]))
        total = available[anchor] / shares[anchor]
    if mix.strict and len(present):
        for n in np.flatnonzero(wanted & (available == 0)):
            raise RunError(
                f"mix.strict cannot hold: no document is in the group '{names[n]}'. "
                f"Add --set mix.shares.{names[n]}=0."
            )
        total = min(total, (limit[wanted] / shares[wanted]).min())
    asked = np.rint(total * shares).astype(np.int64)
    return asked, np.minimum(asked, np.rint(limit).astype(np.int64))


def _cut(draws: np.ndarray, tokens: np.ndarray, wanted: int) -> int:
    """The draw below which the documents' tokens come nearest to `wanted`."""
    order = np.argsort(draws)
    midpoints = np.cumsum(tokens[order]) - tokens[order] / 2
    taken = np.searchsorted(midpoints, wanted, side="right")
    return int(draws[order][taken - 1]) + 1 if taken else int(draws.min())


def _among(column: pa.ChunkedArray, values: list | None) -> np.ndarray:
    if values is None:
        return np.ones(len(column), bool)
    wanted = pa.array([value.lower() for value in values], pa.string())
    return pc.is_in(pc.utf8_lower(column), wanted).to_numpy()
