"""Drop documents whose tokens are far from the corpus's, by KL divergence (Llama 3, section 3.1.1)."""

import math

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numba import njit

from core.hashing import hash_strings
from pipeline.dedup.corpus_stage import SummaryStage, reason_where
from pipeline.filters.content.pieces import BITS, BUCKETS, SCRIPTS, Pieces, pieces_of
from pipeline.filters.rules.sparing import RuleSettings, amount, plan_sparing
from pipeline.stage import Outcome, too_high

FEWEST_PIECES = 100  # in a document that is judged
MOST_COUNTED = 2_000  # of one document's pieces, so that no dump becomes its own reference
FEWEST_COUNTED = 50_000  # in a reference
_PRIOR = 0.5  # added to each count
_LENGTH_POWERS = np.arange(6, 25)  # of two: the lengths for which chance divergence is stored

_SUMMARY = pa.schema(
    {"group": pa.uint64(), "bits": pa.list_(pa.float32()), "by_chance": pa.list_(pa.float32())}
)


class TokenKlSettings(RuleSettings):
    max_divergence: float | None = amount(2.0, "Highest divergence, in bits a letter")


class TokenKl(SummaryStage[TokenKlSettings]):
    name = "token_kl"
    version = 2
    settings_type = TokenKlSettings
    reasons = (too_high(name, "outlier_tokens", "its tokens are unlike its language's", "divergence"),)

    def _cut(self, batch: pa.RecordBatch) -> tuple[Pieces, pa.StringArray, pa.StringArray]:
        """With each row's group, such as `sr-Cyrillic`, and why it is spared."""
        sparing = plan_sparing(batch, self.settings)
        pieces = pieces_of(pc.if_else(sparing.technical, "", sparing.judged))
        scripts = pa.array(SCRIPTS).take(pieces.scripts)
        groups = pc.binary_join_element_wise(batch["language"].fill_null("unknown"), scripts, "-")
        short = reason_where(np.diff(pieces.bounds) < FEWEST_PIECES, "too_short")
        return pieces, groups, pc.coalesce(sparing.why_technical, short)

    def keys(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        pieces, groups, _ = self._cut(batch)
        distinct, numbers = np.unique(_hashes(groups), return_inverse=True)
        counts = _count(pieces.buckets, pieces.bounds, numbers, len(distinct))
        numbers, buckets = np.nonzero(counts)
        keys = distinct[numbers] << np.uint64(BITS) | buckets.astype(np.uint64)
        return pa.record_batch({"key": keys, "count": counts[numbers, buckets]})

    def summarize(self, totals: pa.Table) -> pa.Table:
        """For each group with enough text, each bucket's surprisal, and the divergence of chance."""
        keys, counts = totals["key"].to_numpy(), totals["count"].to_numpy()
        groups, starts = np.unique(keys >> np.uint64(BITS), return_index=True)
        columns: dict[str, list] = {name: [] for name in _SUMMARY.names}
        for group, start, end in zip(groups, starts, [*starts[1:], len(keys)], strict=False):
            own = counts[start:end]
            if own.sum() >= FEWEST_COUNTED:
                smoothed = np.full(BUCKETS, _PRIOR)
                smoothed[keys[start:end] % np.uint64(BUCKETS)] += own
                columns["group"].append(group)
                columns["bits"].append(-np.log2(smoothed / smoothed.sum()).astype(np.float32))
                columns["by_chance"].append(chance_divergence(own / own.sum()).astype(np.float32))
        return pa.table(columns, _SUMMARY)

    def apply_decisions(self, batch: pa.RecordBatch, decisions: pa.Table | None) -> Outcome:
        summary = _SUMMARY.empty_table() if decisions is None else decisions
        pieces, groups, skipped = self._cut(batch)
        references = pc.index_in(pa.array(_hashes(groups)), summary["group"])
        unknown = pc.binary_join_element_wise("too_little_text", groups, ":")
        skipped = pc.coalesce(skipped, pc.if_else(references.is_null(), unknown, None))
        numbers = pc.if_else(skipped.is_null(), references, None).fill_null(-1).to_numpy()
        divergences = np.zeros(len(batch))
        for number in np.unique(numbers[numbers >= 0]):
            rows = np.flatnonzero(numbers == number)
            bits, by_chance = (summary[name][number].values.to_numpy() for name in ("bits", "by_chance"))
            chance = np.interp(np.log2(np.diff(pieces.bounds)[rows]), _LENGTH_POWERS, by_chance)
            divergences[rows] = _divergences(pieces.buckets, pieces.bounds, rows, bits) - chance
        per_letter = np.maximum(divergences, 0) / pieces.letters_in_a_piece
        measures = {"token_kl_divergence": pa.array(per_letter, mask=numbers < 0)}
        return Outcome(self.first_broken(measures), measures, skipped)


def _hashes(groups: pa.StringArray) -> np.ndarray:
    return hash_strings(groups) >> np.uint64(BITS)


def chance_divergence(shares: np.ndarray) -> np.ndarray:
    """For each stored length, the divergence that so many draws from `shares` itself are expected to have.

    Each bucket's count k is taken as Poisson with mean m, and adds k log(k / m) over the length.
    """
    means, k = 2.0 ** np.linspace(-30, 6, 577)[:, None], np.arange(1, 200)
    chances = np.exp(k * np.log(means) - means - np.cumsum(np.log(k)))
    excess = (chances * k * np.log2(k / means)).sum(axis=1)  # level from a mean of 64 on
    lengths = 2.0**_LENGTH_POWERS
    return np.interp(np.log2(np.outer(lengths, shares)), np.log2(means[:, 0]), excess).sum(axis=1) / lengths


@njit(cache=True, nogil=True)
def _count(buckets: np.ndarray, bounds: np.ndarray, numbers: np.ndarray, groups: int) -> np.ndarray:
    counts = np.zeros((groups, BUCKETS), np.int64)
    for row in range(len(numbers)):
        length = bounds[row + 1] - bounds[row]
        counted = min(length, MOST_COUNTED)
        for n in range(counted):
            counts[numbers[row], buckets[bounds[row] + n * length // counted]] += 1
    return counts


@njit(cache=True, nogil=True)
def _divergences(buckets: np.ndarray, bounds: np.ndarray, rows: np.ndarray, bits: np.ndarray) -> np.ndarray:
    divergences, counts = np.zeros(len(rows)), np.zeros(BUCKETS, np.int64)
    for n, row in enumerate(rows):
        own = buckets[bounds[row] : bounds[row + 1]]
        for bucket in own:
            counts[bucket] += 1
        for bucket in own:
            if counts[bucket]:
                share = counts[bucket] / len(own)
                divergences[n] += share * (math.log2(share) + bits[bucket])
                counts[bucket] = 0
    return divergences
