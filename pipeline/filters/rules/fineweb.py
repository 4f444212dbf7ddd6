"""FineWeb's own quality rules (Penedo et al. 2024), which read C4's output."""

from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import Field

from pipeline.filters.rules.languages.fitting import RuleStage
from pipeline.filters.rules.sparing import (
    RuleSettings,
    amount,
    columns,
    empty_where,
    plan_sparing,
    ratio,
    share,
)
from pipeline.kernels.counts import latin_lengths, mark_counts
from pipeline.kernels.repeats import duplicates
from pipeline.kernels.text import code_points, split_at_newlines, strip, whole_rows
from pipeline.kernels.unicode import TERMINAL, character_classes
from pipeline.stage import Outcome, Reason, too_high


class FineWebSettings(RuleSettings):
    min_line_punct_ratio: float | None = share(0.12, "Lowest share of lines that end in a terminal mark")
    max_short_line_ratio: float | None = share(0.67, "Highest share of lines that are short")
    short_line_length: int = Field(30, ge=1, le=10_000, description="Most characters in a short line")
    max_char_dup_ratio: float | None = share(0.01, "Highest share of characters in duplicate lines")
    max_list_ratio: float | None = amount(0.3, "Most newlines per word")


_too_high = partial(too_high, "fineweb")


class FineWeb(RuleStage[FineWebSettings]):
    name = "fineweb"
    version = 3
    settings_type = FineWebSettings
    reasons = (
        Reason("empty", "no text, or none outside tables"),
        Reason(
            "line_punct_ratio",
            "few lines end like a sentence",
            "fineweb_line_punct_ratio",
            "<",
            "min_line_punct_ratio",
        ),
        _too_high("short_line_ratio", "most lines are short"),
        _too_high("char_dup_ratio", "too much of the text is in duplicate lines"),
        _too_high("list_ratio", "so few words to a line that it reads as a list"),
    )

    def apply(self, batch: pa.RecordBatch) -> Outcome:
        sparing = plan_sparing(batch, self.settings)
        text = code_points(sparing.judged)
        whole, fit = whole_rows(text), self.fit(text, sparing)
        lines = split_at_newlines(text, whole, 1)
        lines = lines.where(strip(text, lines).lengths > 0)
        lengths = lines.lengths
        if sparing.foreign.any():
            lengths = np.where(np.repeat(sparing.foreign, lines.per_row), latin_lengths(text, lines), lengths)
        short = lines.total(lengths <= self.settings.short_line_length)
        last = fit.with_full_stops().points[lines.ends - 1]
        punctuated = lines.total(character_classes()[last] & TERMINAL != 0)
        repeated = lines.total(lines.lengths * duplicates(text, lines))
        newlines = mark_counts(text)[0]
        by_name = {
            "fineweb_line_punct_ratio": ratio(punctuated, lines.per_row),
            "fineweb_short_line_ratio": ratio(short, lines.per_row),
            "fineweb_char_dup_ratio": ratio(repeated, whole.lengths - newlines),
            "fineweb_list_ratio": ratio(newlines, fit.words().with_marks),
        }
        measures = columns(by_name, unless=sparing.technical)
        reasons = pc.coalesce(empty_where(lines.per_row == 0), self.first_broken(measures))
        return Outcome(reasons, measures, sparing.why_technical)
