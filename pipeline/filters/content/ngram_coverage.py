"""Remove lines made of phrases that recur in their document, such as logs (Llama 3, section 3.1.1)."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numba import njit
from pydantic import Field

from pipeline.dedup.corpus_stage import reason_where
from pipeline.dedup.ngrams import LineNgrams, line_ngrams
from pipeline.filters.rules.sparing import RuleSettings, plan_sparing
from pipeline.kernels.line_kinds import kind_table
from pipeline.kernels.line_removal import remove_lines
from pipeline.stage import Outcome, Reason, Stage

FEWEST_WORDS_IN_A_STRETCH = 30  # less is a subheading or a price that recurs between paragraphs


class NgramCoverageSettings(RuleSettings):
    ngram: int = Field(4, ge=1, le=64, description="Words in an n-gram; all words with a digit are alike")
    min_occurrences: int = Field(5, ge=2, lt=1 << 31, description="How often a duplicated n-gram occurs")
    max_coverage: float = Field(
        0.8, ge=0, le=1, description="Highest share of a line's words that lie in duplicated n-grams"
    )


class NgramCoverage(Stage[NgramCoverageSettings]):
    name = "ngram_coverage"
    settings_type = NgramCoverageSettings
    reasons = (Reason("only_repetitive_lines", "every line is like a log's", setting="max_coverage"),)

    def apply(self, batch: pa.RecordBatch) -> Outcome:
        settings, sparing = self.settings, plan_sparing(batch, self.settings)
        grams = line_ngrams(batch["text"], batch["line_kinds"], settings.ngram, fold_numbers=True)
        judged = ~kind_table(settings.spared_kinds)[grams.kinds] & ~sparing.technical[grams.rows]
        bounds = np.searchsorted(grams.rows, np.arange(len(batch) + 1))
        coverage = _coverage(
            grams.hashes, grams.widths, grams.starts, bounds, judged, settings.min_occurrences
        )
        doomed = _in_long_stretches(grams, coverage > settings.max_coverage)
        columns = remove_lines(batch, grams.rows[doomed], grams.numbers[doomed])
        removed = np.bincount(grams.rows[doomed], minlength=len(batch))
        columns["ngram_coverage_lines_removed"] = pa.array(removed, mask=sparing.technical)
        emptied = pc.and_(pc.equal(columns["text"], ""), pa.array(removed > 0))
        return Outcome(reason_where(emptied, "only_repetitive_lines"), columns, sparing.why_technical)


def _in_long_stretches(grams: LineNgrams, covered: np.ndarray) -> np.ndarray:
    """A stretch is of covered lines with nothing between them but one short or blank line."""
    lines = np.flatnonzero(covered)
    places = grams.rows[lines] << 32 | grams.numbers[lines]
    stretches = np.cumsum((np.diff(lines, prepend=0) > 1) | (np.diff(places, prepend=0) > 2))
    last = grams.starts[lines + 1] - 1
    words = last + grams.widths[last] - grams.starts[lines]
    doomed = np.zeros_like(covered)
    doomed[lines] = np.bincount(stretches, words)[stretches] >= FEWEST_WORDS_IN_A_STRETCH
    return doomed


@njit(cache=True, nogil=True)
def _coverage(
    hashes: np.ndarray,
    widths: np.ndarray,
    starts: np.ndarray,
    bounds: np.ndarray,
    judged: np.ndarray,
    min_occurrences: int,
) -> np.ndarray:
    """For each line, the share of its words in n-grams that its row's judged lines have this often."""
    coverage, slots = np.zeros(len(judged)), np.empty(len(hashes), np.int32)
    for row in range(len(bounds) - 1):
        size = 16
        while size < 2 * (starts[bounds[row + 1]] - starts[bounds[row]]):
            size *= 2
        keys, counts = np.empty(size, np.uint64), np.zeros(size, np.int32)
        for line in range(bounds[row], bounds[row + 1]):
            for gram in range(starts[line], starts[line + 1] if judged[line] else 0):
                slot = np.int64(hashes[gram] >> np.uint64(32)) & size - 1
                while counts[slot] and keys[slot] != hashes[gram]:
                    slot = slot + 1 & size - 1
                keys[slot], slots[gram] = hashes[gram], slot
                counts[slot] += 1
        for line in range(bounds[row], bounds[row + 1]):
            covered, reached, end = 0, starts[line], starts[line + 1]
            for gram in range(starts[line], end if judged[line] else 0):
                if counts[slots[gram]] >= min_occurrences:
                    covered += gram + widths[gram] - max(gram, reached)
                    reached = gram + widths[gram]
            coverage[line] = covered / (end - 1 + widths[end - 1] - starts[line])
    return coverage
