"""Learn the lexicon."""

from collections.abc import Sequence

import numpy as np

from pipeline.extraction.learning.example import Example
from pipeline.extraction.scoring import wording
from pipeline.extraction.scoring.layout import COMPANIES
from pipeline.extraction.scoring.lexicon import OPENED_BLOCKS, OPENING_WORDS, SLOTS, Lexicon

_MIN_SITES = 4  # a word of fewer sites gets no weight
_PRIOR_SITES = 8


def fit_lexicon(examples: Sequence[Example]) -> Lexicon:
    class_uses, text_uses, opening_uses = [], [], []
    for example in examples:
        page, nodes = example.page, example.page.document.nodes
        held = np.flatnonzero(page.places["last"])[1:]
        first, last = page.places["first"][held], page.places["last"][held]
        shares = _main_shares(example, first, last)
        class_words = page.document.class_words
        class_uses.append(
            (example.site, *_uses(class_words, nodes["start"][held], nodes["stop"][held], shares))
        )

        counts = page.counts[:, wording.WORDS]
        text_uses.append((example.site, page.words, np.repeat(example.labels, counts)))

        sections = page.companies[page.measures["level"] > 0, COMPANIES.index("section")]
        first, last = np.r_[first, sections["first"]], np.r_[last, sections["last"]]
        opens = (last - first >= OPENED_BLOCKS) & (counts[first] <= OPENING_WORDS) & (first > 0)
        first, last, stops = first[opens], last[opens], counts.cumsum()[first[opens]]
        shares = _main_shares(example, first, last)
        opening_uses.append((example.site, *_uses(page.words, stops - counts[first], stops, shares)))
    return Lexicon(*map(_word_weights, (class_uses, text_uses, opening_uses)))


def _main_shares(example: Example, first: np.ndarray, last: np.ndarray) -> np.ndarray:
    """Of ranges of blocks."""
    main, sizes = (
        np.r_[0, (example.labels * example.page.measures["size"]).cumsum()],
        example.page.totals["size"],
    )
    return (main[last] - main[first]) / (sizes[last] - sizes[first])


def _uses(
    words: np.ndarray, starts: np.ndarray, stops: np.ndarray, shares: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The words of some ranges, each with its range's share."""
    counts = stops - starts
    return words[np.repeat(stops - counts.cumsum(), counts) + np.arange(counts.sum())], np.repeat(
        shares, counts
    )


def _word_weights(uses: Sequence[tuple[str, np.ndarray, np.ndarray]]) -> np.ndarray:
    """Each site has one vote on a word: the share of its uses there that are in main text."""
    sites = {site: number for number, site in enumerate(sorted({site for site, _, _ in uses}))}
    keys = np.concatenate([words.astype(np.int64) % SLOTS + sites[site] * SLOTS for site, words, _ in uses])
    pairs, pair = np.unique(keys, return_inverse=True)
    votes = np.bincount(pair, np.concatenate([shares for _, _, shares in uses])) / np.bincount(pair)
    voters = np.bincount(pairs % SLOTS, minlength=SLOTS)
    lean = np.bincount(pairs % SLOTS, votes - votes.sum() / max(len(votes), 1), SLOTS) / (
        voters + _PRIOR_SITES
    )
    return np.where(voters >= _MIN_SITES, np.round(127 * lean), 0).astype(np.int8)
