"""RefinedWeb's line rules, as DCLM-baseline applies them."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pipeline.filters.content.split_lines import SplitLines
from pipeline.filters.rules.sparing import RuleSettings, columns, empty_where, plan_sparing, ratio, share
from pipeline.kernels.text import code_points
from pipeline.kernels.unicode import SPACE, UPPER, character_classes
from pipeline.stage import Outcome, Reason, Stage, too_high

_COUNTED = "like|share|comment|retweet|repost|quote|bookmark|upvote|downvote|download|view|follower"
_COUNTER = rf"(?i)^[^\pL\pN]*\d[\d.,]*[kmb]?\s+({_COUNTED})s[^\pL\pN]*$"
_PROMPTS = r"(?i)^sign-in\s?|\s?items in cart|\s?read more\.\.\.$"
_MOST_WORDS_AROUND_A_PROMPT = 10
_MOST_UPPERCASE = 0.5


class RefinedWebSettings(RuleSettings):
    max_words_removed: float | None = share(0.05, "Highest share of its words that a document may lose")


class RefinedWeb(Stage[RefinedWebSettings]):
    name = "refinedweb"
    settings_type = RefinedWebSettings
    reasons = (
        too_high(name, "too_many_words_removed", "much of the text is page furniture", "words_removed"),
        Reason("empty", "no text is left"),
    )

    def covers(self, language: str) -> bool:
        return language == "en"

    def apply(self, batch: pa.RecordBatch) -> Outcome:
        sparing, split = plan_sparing(batch, self.settings), SplitLines.of(batch)
        spared = sparing.technical | sparing.foreign
        judged = ~spared[split.rows] & ~split.are(self.settings.spared_kinds)
        characters, words, capitals = _counts(split.lines)
        short = judged & (words <= _MOST_WORDS_AROUND_A_PROMPT)
        lines = pc.replace_with_mask(
            split.lines, short, pc.replace_substring_regex(split.lines.filter(short), _PROMPTS, "")
        )
        words_left = words.copy()
        words_left[short] = _counts(lines.filter(short))[1]
        is_counter = pc.match_substring_regex(split.lines, _COUNTER).to_numpy(zero_copy_only=False)
        furniture = (capitals > _MOST_UPPERCASE * characters) | is_counter
        too_short = (words < 2) | (words_left == 0)  # a line of digits alone is one word
        doomed = judged & (characters > 0) & (furniture | too_short)

        lost = split.total(np.where(doomed, words, words - words_left))
        measures = {
            "refinedweb_words_removed": ratio(lost, split.total(words)),
            "refinedweb_lines_removed": split.total(doomed),
        }
        changes = split.joined(lines, doomed) | columns(measures, unless=spared)
        blank = pc.equal(pc.utf8_trim_whitespace(changes["text"]), "")
        reasons = pc.coalesce(self.first_broken(changes), empty_where(blank))
        return Outcome(reasons, changes, sparing.skipped(sparing.foreign))


def _counts(lines: pa.StringArray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each line's characters, words between white space, and capitals."""
    points, offsets = code_points(lines)
    classes = character_classes()[points]
    filled = classes & SPACE == 0
    after_gap = np.append(True, ~filled)
    after_gap[offsets] = True
    flags = (filled & after_gap[:-1], classes & UPPER != 0)
    words, capitals = (np.diff(np.searchsorted(np.flatnonzero(flag), offsets)) for flag in flags)
    return np.diff(offsets), words, capitals
