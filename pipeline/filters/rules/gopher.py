"""Gopher's quality rules (Rae et al. 2021, appendix A)."""

import numpy as np
import pyarrow as pa
from pydantic import Field

from pipeline.filters.rules.languages.fitting import RuleStage
from pipeline.filters.rules.sparing import RuleSettings, amount, columns, plan_sparing, ratio, share
from pipeline.kernels.counts import distinct_listed, mark_counts, word_counts
from pipeline.kernels.text import Text, code_points, split_lines, strip
from pipeline.stage import Outcome, Reason

_STOP_WORDS = ("the", "be", "to", "of", "and", "that", "have", "with")


class GopherSettings(RuleSettings):
    min_words: int | None = amount(50, "Fewest words, not counting punctuation")
    max_words: int | None = amount(100_000, "Most words, not counting punctuation")
    min_mean_word_length: float | None = amount(3.0, "Lowest mean length of a word, in characters")
    max_mean_word_length: float | None = amount(10.0, "Highest mean length of a word, in characters")
    max_hash_ratio: float | None = amount(0.1, "Most # characters per word")
    max_ellipsis_ratio: float | None = amount(0.1, "Most ellipses per word")
    max_bullet_lines: float | None = share(0.9, "Highest share of lines that start with a bullet")
    max_ellipsis_lines: float | None = share(0.3, "Highest share of lines that end in an ellipsis")
    min_alpha_words: float | None = share(0.8, "Lowest share of words that have a letter")
    min_stop_words: int | None = Field(
        2,
        ge=0,
        le=len(_STOP_WORDS),
        description=f"Fewest of: {', '.join(_STOP_WORDS)}, or of another language's stop words; "
        "null turns the rule off",
    )
    min_technical_words: int | None = amount(10, "Fewest words in a spared document of code or math")


def _reason(name: str, meaning: str, setting: str) -> Reason:
    bound, measure = setting.split("_", 1)
    return Reason(f"gopher_{name}", meaning, f"gopher_{measure}", "<" if bound == "min" else ">", setting)


class Gopher(RuleStage[GopherSettings]):
    name = "gopher"
    version = 3
    settings_type = GopherSettings
    reasons = (
        _reason("short_doc", "too few words", "min_words"),
        _reason("long_doc", "too many words", "max_words"),
        _reason("below_avg_threshold", "the words are too short", "min_mean_word_length"),
        _reason("above_avg_threshold", "the words are too long", "max_mean_word_length"),
        _reason("too_many_hashes", "too many # characters", "max_hash_ratio"),
        _reason("too_many_ellipsis", "too many ellipses", "max_ellipsis_ratio"),
        _reason("too_many_bullets", "nearly all lines are bullet points", "max_bullet_lines"),
        _reason("too_many_end_ellipsis", "many lines end in an ellipsis", "max_ellipsis_lines"),
        _reason(
            "below_alpha_threshold", "too many numbers, symbols and punctuation marks", "min_alpha_words"
        ),
        _reason("enough_stop_words", "too few of the language's commonest words", "min_stop_words"),
        _reason("short_technical_doc", "too few words even for code or math", "min_technical_words"),
    )

    def covers(self, language: str) -> bool:
        return language == "en" or self.has_profile(language)

    def apply(self, batch: pa.RecordBatch) -> Outcome:
        sparing = plan_sparing(batch, self.settings)
        text, foreign = code_points(sparing.judged), sparing.foreign
        fit = self.fit(text, sparing)
        words = fit.words()
        real, characters, alphabetic = word_counts(words.spans, words.flags)
        _, hashes, ellipses = mark_counts(fit.text)
        bullet_lines, ellipsis_lines = _line_shares(text)
        any_language = {
            "gopher_words": np.where(foreign, np.rint(words.lettered + words.numbers).astype(np.int64), real),
            "gopher_hash_ratio": ratio(hashes, words.with_marks),
            "gopher_ellipsis_ratio": ratio(ellipses, words.with_marks),
            "gopher_bullet_lines": bullet_lines,
            "gopher_ellipsis_lines": ellipsis_lines,
            "gopher_alpha_words": ratio(np.where(foreign, words.lettered, alphabetic), words.with_marks),
        }
        own_stop_words = fit.stop_words(words, len(_STOP_WORDS))
        by_profile = {
            "gopher_mean_word_length": np.where(foreign, words.mean_length, ratio(characters, real)),
            "gopher_stop_words": np.where(
                foreign, own_stop_words, distinct_listed(text, words.spans, _STOP_WORDS)
            ),
        }
        no_profile = foreign & ~fit.has_profile
        measures = (
            columns(any_language, unless=sparing.technical)
            | columns(by_profile, unless=sparing.technical | no_profile)
            | columns({"gopher_technical_words": real}, unless=~sparing.technical)
        )
        return Outcome(self.first_broken(measures), measures, sparing.skipped(no_profile))


def _line_shares(text: Text) -> tuple[np.ndarray, np.ndarray]:
    """The shares of all lines, blank ones too, that start with a bullet and that end in an ellipsis."""
    lines = strip(text, split_lines(text))
    filled = lines.where(lines.lengths > 0)
    first, last = text.points[filled.starts], text.points[filled.ends - 1]
    dots = filled.lengths >= 3
    for back in (1, 2, 3):
        dots &= text.points[np.maximum(filled.ends - back, 0)] == ord(".")
    bullets, ellipses = (first == ord("•")) | (first == ord("-")), dots | (last == ord("…"))
    return ratio(filled.total(bullets), lines.per_row), ratio(filled.total(ellipses), lines.per_row)
