"""Gopher's repetition rules (Rae et al. 2021, table A1)."""

from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pipeline.filters.rules.languages.fitting import RuleStage, Words
from pipeline.filters.rules.sparing import (
    RuleSettings,
    amount,
    columns,
    empty_where,
    plan_sparing,
    ratio,
    share,
)
from pipeline.kernels.repeats import duplicates, word_repeats
from pipeline.kernels.text import Text, code_points, split_at_newlines, strip, whole_rows
from pipeline.kernels.words import split_words
from pipeline.stage import Outcome, Reason, too_high

_TOP_SIZES, _DUPLICATED_SIZES = range(2, 5), range(5, 11)
_MOST_STRETCH = 5  # Thai takes about 4 of its units to say one English word
_GROSS_SIZE = 16  # long enough to be rare in code, and in scripts where each character counts as a word


class RepetitionSettings(RuleSettings):
    max_dup_para_frac: float | None = share(0.3, "Highest share of paragraphs that are duplicates")
    max_dup_para_char_frac: float | None = share(0.2, "Highest share of characters in duplicate paragraphs")
    max_dup_line_frac: float | None = share(0.3, "Highest share of lines that are duplicates")
    max_dup_line_char_frac: float | None = share(0.2, "Highest share of characters in duplicate lines")
    # Occurrences may overlap, so these three measures can pass 1.
    max_top_2_gram: float | None = amount(0.20, "Highest share of characters in the commonest 2 words")
    max_top_3_gram: float | None = amount(0.18, "Highest share of characters in the commonest 3 words")
    max_top_4_gram: float | None = amount(0.16, "Highest share of characters in the commonest 4 words")
    max_duplicated_5_grams: float | None = share(0.15, "Highest share of characters in repeated 5-grams")
    max_duplicated_6_grams: float | None = share(0.14, "Highest share of characters in repeated 6-grams")
    max_duplicated_7_grams: float | None = share(0.13, "Highest share of characters in repeated 7-grams")
    max_duplicated_8_grams: float | None = share(0.12, "Highest share of characters in repeated 8-grams")
    max_duplicated_9_grams: float | None = share(0.11, "Highest share of characters in repeated 9-grams")
    max_duplicated_10_grams: float | None = share(0.10, "Highest share of characters in repeated 10-grams")
    max_gross_repetition: float | None = share(
        0.8, "Highest share of a spared document that repeats earlier passages of its own"
    )


_too_high = partial(too_high, "repetition")


class Repetition(RuleStage[RepetitionSettings]):
    name = "repetition"
    version = 3
    settings_type = RepetitionSettings
    reasons = (
        Reason("empty", "no text, or none outside tables"),
        _too_high("dup_para_frac", "many paragraphs are duplicates"),
        _too_high("dup_para_char_frac", "much of the text is in duplicate paragraphs"),
        _too_high("dup_line_frac", "many lines are duplicates"),
        _too_high("dup_line_char_frac", "much of the text is in duplicate lines"),
        *(_too_high(f"top_{n}_gram", f"one phrase of {n} words fills much of the text") for n in _TOP_SIZES),
        *(
            _too_high(f"duplicated_{n}_n_grams", f"many runs of {n} words recur", f"duplicated_{n}_grams")
            for n in _DUPLICATED_SIZES
        ),
        _too_high("gross_repetition", "nearly all of a spared document is repetition"),
    )

    def apply(self, batch: pa.RecordBatch) -> Outcome:
        sparing = plan_sparing(batch, self.settings)
        text = code_points(sparing.judged)
        whole = whole_rows(text)
        stripped = strip(text, whole)
        by_line = {}
        for unit, spans in (
            ("para", split_at_newlines(text, stripped, 2)),
            ("line", split_at_newlines(text, whole, 1)),
        ):
            again = spans.where(duplicates(text, spans))
            by_line[f"repetition_dup_{unit}_frac"] = ratio(again.per_row, spans.per_row)
            by_line[f"repetition_dup_{unit}_char_frac"] = ratio(again.total(again.lengths), whole.lengths)

        fit = self.fit(text, sparing)
        by_word = _n_gram_shares(fit.text, fit.words(), whole.lengths)

        spared = sparing.technical | sparing.has_spared_lines
        gross = _gross_repetition(pc.if_else(spared, batch["text"], ""))
        measures = columns(by_line | by_word, unless=sparing.technical)
        measures |= columns({"repetition_gross_repetition": gross}, unless=~spared)
        reasons = pc.coalesce(empty_where(stripped.lengths == 0), self.first_broken(measures))
        return Outcome(reasons, measures, sparing.why_technical)


def _n_gram_shares(text: Text, words: Words, lengths: np.ndarray) -> dict[str, np.ndarray]:
    """Where words are short, an n-gram takes more than n of them."""
    stretch = np.clip(words.per_english_word, 1, _MOST_STRETCH)
    sizes = {n: np.rint(n * stretch).astype(np.int64) for n in (*_TOP_SIZES, *_DUPLICATED_SIZES)}
    repeats, rows = word_repeats(text, words.spans, sizes[max(sizes)]), np.arange(len(stretch))
    spaced = lengths + words.missing_spaces  # the commonest n-gram's length has spaces too
    shares = {
        f"repetition_top_{n}_gram": ratio(repeats.commonest[rows, sizes[n]], spaced) for n in _TOP_SIZES
    }
    for n in _DUPLICATED_SIZES:
        shares[f"repetition_duplicated_{n}_grams"] = ratio(repeats.repeated[rows, sizes[n]], lengths)
    return shares


def _gross_repetition(column: pa.StringArray) -> np.ndarray:
    """The one rule for what the others spare. It reads all lines, and holds for any script."""
    text = code_points(column)
    words, _ = split_words(text, np.ones(len(column), bool))
    return ratio(word_repeats(text, words, _GROSS_SIZE).covered, words.total(words.lengths))
