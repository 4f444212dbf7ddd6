"""DCLM's first changes to a text: no URLs, and no more than one empty line in a row."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pipeline.filters.content.split_lines import SplitLines
from pipeline.filters.rules.sparing import RuleSettings, empty_where, plan_sparing
from pipeline.stage import Outcome, Reason, Stage

# It takes the space before it, and leaves the punctuation after it, but for brackets that it opened.
_WORD = r"\w\p{Latin}\p{Cyrillic}\p{Greek}"  # no script without spaces, where a URL's end cannot be told
_PLAIN, _LAST = rf"[{_WORD}#$%&'*+,\-./:;=?@~!]", rf"[{_WORD}#$%&*+\-/=@~]"
_BRACKETED = rf"\({_PLAIN}*\)"
_URL = rf"(?i)[ \t]*\b((https?|ftp)://|www\.)({_PLAIN}|{_BRACKETED})*({_LAST}|{_BRACKETED})"


class StripUrls(Stage[RuleSettings]):
    name = "strip_urls"
    settings_type = RuleSettings
    reasons = (Reason("empty", "no text is left"),)

    def apply(self, batch: pa.RecordBatch) -> Outcome:
        sparing, split = plan_sparing(batch, self.settings), SplitLines.of(batch)
        judged = ~sparing.technical[split.rows] & ~split.are(self.settings.spared_kinds)
        urls = pc.count_substring_regex(split.lines, _URL).to_numpy() * judged
        stripped = pc.replace_substring_regex(split.lines.filter(urls > 0), _URL, "")
        lines = pc.replace_with_mask(split.lines, urls > 0, stripped)
        empty = judged & (pc.binary_length(lines).to_numpy() == 0)
        follows_empty = np.roll(empty & (urls == 0), 1) & (split.numbers > 0)
        columns = split.joined(lines, doomed=empty & (follows_empty | (urls > 0)))
        columns["strip_urls_removed"] = pa.array(split.total(urls), mask=sparing.technical)
        blank = pc.equal(pc.utf8_trim_whitespace(columns["text"]), "")
        return Outcome(empty_where(blank), columns, sparing.why_technical)
