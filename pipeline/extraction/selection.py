"""Choose the blocks to keep: the scorer's verdict, and rules for what a score must not decide alone."""

import numpy as np

from pipeline.extraction.compiled import kernel, kernel_part
from pipeline.extraction.parsing import blocks as b
from pipeline.extraction.parsing.hints import HINT
from pipeline.extraction.scoring import wording as w
from pipeline.extraction.scoring.layout import Layout
from pipeline.extraction.scoring.outline import LANDMARK
from pipeline.extraction.scoring.verdicts import LIKELY, judge

THRESHOLD = 0.5
_HOPELESS = 0.1
_PLAIN_PAGE_BLOCKS, _PLAIN_PAGE_LINKS = 60, 2
_LONG_COPY = 40  # characters from which a block is written only once
_TITLE_REACH = 12  # blocks between a title and the text
_DESCRIPTION_SIZE = 150  # where sites cut it off
_CREDIT_HINTS, _FIGURE = HINT["caption"] | HINT["byline"], LANDMARK["figure"]
_GAP = 3  # blocks that may stand on either side of a listing or table inside the text


def choose(page: Layout, scores: np.ndarray, threshold: float = THRESHOLD) -> np.ndarray:
    """A mask over the page's blocks."""
    document, measures = page.document, page.measures
    verdicts, keep = judge(page, scores), np.zeros(len(scores), np.bool_)
    _cut(measures, verdicts, threshold, keep)
    _keep_plain_page(measures, verdicts, keep)
    _keep_lead(page.counts, measures, verdicts, keep)
    _attach_to_text(document.blocks, verdicts, keep)
    _settle_headings(page.counts, measures, verdicts, keep)
    _drop_copies(document.blocks, measures, verdicts, keep)
    return keep


@kernel
def _cut(measures: np.ndarray, verdicts: np.ndarray, threshold: float, keep: np.ndarray) -> None:
    """If scores are probabilities, the best F1 needs a cut at half of itself: lower on an unsure page."""
    best = 0.0
    for _ in range(8):  # each round starts from the last one's cut, and few are needed
        found, size, wanted = 0.0, 0.0, 1e-9
        for index in range(len(keep)):
            mass = verdicts[index].score * measures[index].size
            wanted += mass
            if verdicts[index].score >= best / 2:
                found, size = found + mass, size + measures[index].size
        best = 2 * found / (size + wanted)
    for index in range(len(keep)):
        keep[index] = verdicts[index].score >= max(threshold * best, _HOPELESS)


@kernel
def _keep_plain_page(measures: np.ndarray, verdicts: np.ndarray, keep: np.ndarray) -> None:
    """A small page with few links has marked its boilerplate as such, but for labels around a clear text."""
    links, first, last, has_asides = 0, len(keep), -1, False
    for index in range(len(keep)):
        verdict = verdicts[index]
        links += verdict.is_link and not verdict.is_aside
        has_asides |= verdict.is_aside
        if verdict.score > LIKELY and measures[index].prose:
            first, last = min(first, index), index
    if len(keep) > _PLAIN_PAGE_BLOCKS or links > _PLAIN_PAGE_LINKS:
        return
    for index in range(len(keep)):
        own, verdict = measures[index], verdicts[index]
        is_outside = has_asides & (last >= 0) & ((index < first) | (index > last))
        is_label = is_outside & (verdict.score < _HOPELESS) & (own.prose + own.level == 0)
        keep[index] |= verdict.is_text and not is_label


@kernel
def _keep_lead(counts: np.ndarray, measures: np.ndarray, verdicts: np.ndarray, keep: np.ndarray) -> None:
    """The lead stands apart from the text: right under the title, or wherever the description repeats it."""
    title, has_begun = -_TITLE_REACH, False
    for index in range(len(keep)):
        own = measures[index]
        title = index if own.level == 1 else title
        if own.prose and verdicts[index].score > _HOPELESS:
            has_begun |= keep[index]
            is_credit = (own.hints & _CREDIT_HINTS) | (own.landmarks & _FIGURE) != 0
            is_near = (index - title < _TITLE_REACH) & (counts[index, w.ENDING] == w.STOPS)
            is_summary = counts[index, w.IN_DESCRIPTION] > 0.6 * min(own.size, _DESCRIPTION_SIZE)
            keep[index] |= (is_near and not (has_begun | is_credit)) | (is_summary & (own.original == index))


@kernel_part
def _is_special(blocks: np.ndarray, verdicts: np.ndarray, index: int) -> bool:
    verdict = verdicts[index]
    kinds = b.IN_CODE | b.IN_FORMULA | (0 if verdict.is_aside else b.IN_ROW)
    return blocks[index].context & kinds != 0 and not (verdict.is_furniture | verdict.is_link)


@kernel
def _attach_to_text(blocks: np.ndarray, verdicts: np.ndarray, keep: np.ndarray) -> None:
    """Keep code, formulas and tables next to kept text. They look unlike prose, so they score too low."""
    gap = _GAP + 1
    for index in range(len(keep)):
        verdicts[index].gap_before = gap
        gap = 0 if keep[index] else gap + (not _is_special(blocks, verdicts, index))
    gap = _GAP + 1
    for index in range(len(keep) - 1, -1, -1):
        before = verdicts[index].gap_before
        if keep[index]:
            gap = 0
        elif _is_special(blocks, verdicts, index):
            keep[index] = min(before, gap) == 0 or max(before, gap) <= _GAP
        else:
            gap += 1


@kernel
def _settle_headings(
    counts: np.ndarray, measures: np.ndarray, verdicts: np.ndarray, keep: np.ndarray
) -> None:
    """A heading goes with the text below it, and the page's title with the first text."""
    first, last, lead = -1, -1, 0.0  # the text's bounds, and by how much it outweighs the headings
    for index in range(len(keep)):
        if keep[index] and not measures[index].level:
            first, last = index if first < 0 else first, index
    if first < 0:
        return
    title = -1
    for index in range(len(keep)):
        own, verdict = measures[index], verdicts[index]
        if own.level and (verdict.is_text or (own.level == 1 and not verdict.is_furniture)):
            keep[index] |= verdict.score > _HOPELESS and index + 1 < len(keep) and keep[index + 1]
            is_named = own.level == 1 and counts[index, w.IN_TITLE] > own.size / 3 and own.linked < 0.5
            title = index if is_named and first - _TITLE_REACH <= index < first else title
        lead += keep[index] * (-own.size if own.level else own.size)
    if lead > 0:  # else it is a list of headlines
        for index in range(last + 1, len(keep)):
            keep[index] = False
    if title >= 0:
        keep[title] = True


@kernel
def _drop_copies(blocks: np.ndarray, measures: np.ndarray, verdicts: np.ndarray, keep: np.ndarray) -> None:
    """Pages hold some text twice, for wide and narrow screens. Short lines, rows and code may repeat."""
    previous, after_repeated_heading = -1, False
    for index in range(len(keep)):
        if not keep[index]:
            continue
        own = measures[index]
        is_later, verdicts[own.original].is_written = verdicts[own.original].is_written, True
        if is_later and (own.size >= _LONG_COPY or own.original == measures[previous].original):
            keep[index] = blocks[index].context & (b.IN_CODE | b.IN_FORMULA | b.IN_ROW) != 0
            keep[previous] &= not after_repeated_heading
        previous, after_repeated_heading = index, is_later and own.level > 0
