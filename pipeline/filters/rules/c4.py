"""C4's rules (Raffel et al. 2020, section 2.2): clean each line, then judge what is left."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import Field

from pipeline.filters.rules.languages.fitting import RuleStage
from pipeline.filters.rules.sparing import RuleSettings, amount, columns, empty_where, plan_sparing
from pipeline.kernels.c4_lines import BY_SCRIPT, ENGLISH, UNPUNCTUATED, UNTOUCHED, LineRules, clean_lines
from pipeline.kernels.counts import sentence_counts
from pipeline.kernels.line_kinds import without_kinds
from pipeline.kernels.text import code_points, strip, whole_rows
from pipeline.kernels.words import split_words
from pipeline.stage import Outcome, Reason

_NO_LIMIT = 2**31  # no text is this long


class C4Settings(RuleSettings):
    min_words_per_line: int | None = amount(3, "Remove lines with fewer words")
    max_word_length: int | None = amount(1000, "Remove lines that have a word of more characters")
    remove_citations: bool = Field(True, description="Delete [1], [], [edit] and [citation needed]")
    remove_javascript_lines: bool = Field(True, description="Remove lines that mention JavaScript")
    remove_policy_lines: bool = Field(True, description="Remove lines about cookies, privacy or terms of use")
    require_terminal_punctuation: bool = Field(
        False, description="Remove lines that do not end like a sentence, as C4 did and FineWeb does not"
    )
    max_lorem_ipsum_lines: int | None = amount(0, "Most lines that say 'lorem ipsum'")
    max_curly_bracket_lines: int | None = amount(0, "Most lines that have a {")
    min_sentences: int | None = amount(5, "Fewest sentences in the lines that are kept")

    @property
    def line_rules(self) -> LineRules:
        return LineRules(
            min_words=min(self.min_words_per_line or 0, _NO_LIMIT),
            max_word_length=_NO_LIMIT
            if self.max_word_length is None
            else min(self.max_word_length, _NO_LIMIT),
            citations=self.remove_citations,
            terminal_mark=self.require_terminal_punctuation,
            javascript=self.remove_javascript_lines,
            policy=self.remove_policy_lines,
            inline_math="math" in self.spare,
        )


class C4(RuleStage[C4Settings]):
    name = "c4"
    version = 3
    settings_type = C4Settings
    reasons = (
        Reason("lorem_ipsum", "placeholder text", "c4_lorem_ipsum_lines", ">", "max_lorem_ipsum_lines"),
        Reason("curly_bracket", "a { in prose", "c4_curly_bracket_lines", ">", "max_curly_bracket_lines"),
        Reason("too_few_sentences", "too few sentences are left", "c4_sentences", "<", "min_sentences"),
        Reason("empty", "no text is left"),
    )

    def covers(self, language: str) -> bool:
        unmarked = self.settings.require_terminal_punctuation and not self.marks_sentences(language)
        return super().covers(language) and not unmarked

    def apply(self, batch: pa.RecordBatch) -> Outcome:
        sparing, spared_kinds = plan_sparing(batch, self.settings), self.settings.spared_kinds
        unmarked = np.zeros(len(batch), bool)  # lines that cannot be asked to end in a mark
        if self.settings.require_terminal_punctuation:
            unmarked = self.fit(code_points(sparing.judged), sparing).unmarked
        modes = np.select(
            [sparing.technical, unmarked, sparing.foreign], [UNTOUCHED, UNPUNCTUATED, BY_SCRIPT], ENGLISH
        )
        cleaned = clean_lines(
            batch["text"], batch["line_kinds"], modes, spared_kinds, self.settings.line_rules
        )
        prose = (
            without_kinds(cleaned.text, cleaned.line_kinds, spared_kinds)[0] if spared_kinds else cleaned.text
        )
        text = code_points(pc.if_else(sparing.technical, cleaned.text, prose))
        stopped = self.fit(text, sparing).with_full_stops()
        sentences = sentence_counts(stopped, *split_words(stopped, sparing.foreign))
        by_line = {
            "c4_lines_removed": cleaned.lines_removed,
            "c4_lorem_ipsum_lines": cleaned.lorem_ipsum_lines,
            "c4_curly_bracket_lines": cleaned.curly_bracket_lines,
        }
        measures = columns(by_line, unless=sparing.technical)
        measures |= columns({"c4_sentences": sentences}, unless=sparing.technical)
        blank = strip(text, whole_rows(text)).lengths == 0
        return Outcome(
            pc.coalesce(self.first_broken(measures), empty_where(blank)),
            {"text": cleaned.text, "line_kinds": cleaned.line_kinds, **measures},
            sparing.skipped(unmarked),
        )
