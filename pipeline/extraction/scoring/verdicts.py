"""What the markup says about each block, and its score corrected by that."""

import numpy as np

from pipeline.extraction.compiled import kernel, kernel_part
from pipeline.extraction.parsing import blocks as b
from pipeline.extraction.parsing.hints import HINT
from pipeline.extraction.scoring import wording as w
from pipeline.extraction.scoring.layout import Layout
from pipeline.extraction.scoring.outline import LANDMARK

LIKELY = 0.7
_SURE = 0.85  # the score that overrules a name such as "footer"
_STORY_SIZE = 800  # characters of likely prose, after which comments are an afterword and not the page
_STORY_SHARE = 0.6  # of likely prose, from which a page is no list of links

_COMMENTS, _REVIEWS = HINT["comments"], HINT["reviews"]
_SIGNED = HINT["forum"] | HINT["signature"]
_NEVER_HINTS = HINT["footer"] | HINT["consent"]
_ASIDE_HINTS = sum(
    HINT[name] for name in ("navigation", "overlay", "sidebar", "comments", "related", "sharing", "promotion")
)
_ASIDE_LANDMARKS = LANDMARK["aside"] | LANDMARK["form"] | LANDMARK["noscript"]
_QUOTING = LANDMARK["blockquote"] | LANDMARK["figure"]
_NAV, _HEADER, _FOOTER = (LANDMARK[name] for name in ("nav", "header", "footer"))

VERDICT = np.dtype(
    [
        ("score", "f8"),
        ("is_furniture", "?"),
        ("is_aside", "?"),
        ("is_link", "?"),
        ("is_text", "?"),
        # Notes of the selection.
        ("is_written", "?"),  # on the first block with its text
        ("gap_before", "i4"),  # ordinary blocks since the last kept one
    ],
    align=True,
)


def judge(page: Layout, scores: np.ndarray) -> np.ndarray:
    document, verdicts = page.document, np.zeros(len(scores), VERDICT)
    _even_out_tables(document.nodes, document.blocks, page.measures, scores, verdicts)
    _classify(document.blocks, page.counts, page.measures, verdicts)
    _doubt_afterwords(page.measures, page.totals, verdicts)
    return verdicts


@kernel_part
def _table_of(nodes: np.ndarray, blocks: np.ndarray, index: int) -> int:
    if index == len(blocks) or not blocks[index].context & b.IN_ROW:
        return -1
    return nodes[nodes[blocks[index].box].parent].parent


@kernel
def _even_out_tables(
    nodes: np.ndarray, blocks: np.ndarray, measures: np.ndarray, scores: np.ndarray, verdicts: np.ndarray
) -> None:
    """The rows of a table stand or fall together."""
    first, mass, size = 0, 0.0, 0.0
    for index in range(len(blocks)):
        mass, size = mass + scores[index] * measures[index].size, size + measures[index].size
        table = _table_of(nodes, blocks, index)
        if table < 0 or table != _table_of(nodes, blocks, index + 1):
            for row in range(first, index + 1):
                verdicts[row].score = mass / size
            first, mass, size = index + 1, 0.0, 0.0


@kernel
def _classify(blocks: np.ndarray, counts: np.ndarray, measures: np.ndarray, verdicts: np.ndarray) -> None:
    for index in range(len(blocks)):
        block, own, verdict = blocks[index], measures[index], verdicts[index]
        is_question = (own.level > 0) | (counts[index, w.ENDING] == w.STOPS)
        verdict.is_furniture = (
            ((own.landmarks & _NAV) | (own.hints & _NEVER_HINTS) != 0)
            | (own.landmarks & (_FOOTER | _QUOTING) == _FOOTER)
            | ((own.hints & _SIGNED == _SIGNED) & (block.context & (b.IN_CODE | b.QUOTES_CODE) == 0))
            | ((block.in_control == block.letters) & (not is_question))
        )
        verdict.is_aside = (
            verdict.is_furniture
            | ((own.hints & _ASIDE_HINTS) | (own.landmarks & _ASIDE_LANDMARKS) != 0)
            | ((own.landmarks & _HEADER != 0) & (own.level != 1))
        )
        verdict.is_link = own.linked > 0.5
        verdict.is_text = not (verdict.is_aside | verdict.is_link | (counts[index, w.COPYRIGHT] > 0))
        if verdict.is_furniture and (verdict.score < _SURE or own.prose == 0):
            verdict.score = 0


@kernel
def _doubt_afterwords(measures: np.ndarray, totals: np.ndarray, verdicts: np.ndarray) -> None:
    """Comments, links and reviews can be a page's text. Beside a story or a price they must be likely."""
    mass = story_mass = story_size = 0.0
    for index in range(len(measures)):
        own, score = measures[index], verdicts[index].score
        mass += score * own.size
        story_mass += score * own.prose * (score > LIKELY)
    for index in range(len(measures)):
        own, verdict = measures[index], verdicts[index]
        is_comment = own.hints & _COMMENTS != 0
        is_teaser = (own.linked > 0.8) & (own.level == 0) & (story_mass > _STORY_SHARE * mass)
        is_review = (own.hints & _REVIEWS != 0) & (totals[len(measures)].prices > 0)
        if verdict.score > LIKELY:
            story_size += 0.0 if is_comment else own.prose
        elif is_teaser or is_review or (is_comment and story_size >= _STORY_SIZE):
            verdict.score = 0
