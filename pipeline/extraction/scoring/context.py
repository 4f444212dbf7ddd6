"""The second pass's features: what the first pass made of the blocks around. Mass is score times size."""

import numpy as np

from pipeline.extraction.compiled import kernel
from pipeline.extraction.scoring.features import distance
from pipeline.extraction.scoring.layout import Layout

_MAIN = 0.7  # the score of a block that is taken for main text
_CORE_SHARE = 0.75
_FAR = 1e6


def add_context(page: Layout, scores: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Fills in the second pass's columns."""
    masses = np.zeros(len(page.totals))
    _add_context(page.measures, page.places, page.order, page.companies, page.totals, scores, masses, rows)
    return rows


@kernel
def _add_context(
    measures: np.ndarray,
    places: np.ndarray,
    order: np.ndarray,
    companies: np.ndarray,
    totals: np.ndarray,
    scores: np.ndarray,
    masses: np.ndarray,
    rows: np.ndarray,
) -> None:
    for at in range(len(order)):
        masses[at + 1] = masses[at] + scores[order[at]] * measures[order[at]].size
    whole, core = masses[len(rows)] + 1, places[0]
    for node in range(len(places)):
        if masses[places[node].last] - masses[places[node].first] > _CORE_SHARE * (whole - 1):
            core = places[node]

    until_main, since_main, page_score, title = _FAR, _FAR, 0.0, 0
    for index in range(len(rows) - 1, -1, -1):
        score, size = scores[index], measures[index].size
        rows[index].until_main = until_main
        until_main = 0.0 if score > _MAIN else min(until_main + size * (1 - score), _FAR)
        page_score += score * score * size / whole
        title = index if rows[index].blocks_from_title == 0 else title
    for index in range(len(rows)):
        row, score = rows[index], scores[index]
        row.score, row.heading_score = score, scores[measures[index].heading]
        row.previous_score = scores[index - 1] if index else -1.0
        row.next_score = scores[index + 1] if index + 1 < len(rows) else -1.0
        row.score_before, row.title_mass = masses[index] / whole, masses[index] - masses[title]
        row.page_mass, row.page_score = whole, page_score
        row.mass_distance, row.mass_depth = distance(index, core), row.depth - core.depth
        row.since_main = since_main
        since_main = 0.0 if score > _MAIN else min(since_main + measures[index].size * (1 - score), _FAR)
        for kind in range(companies.shape[1]):
            first, last = companies[index, kind].first, companies[index, kind].last
            mass, company = masses[last] - masses[first], row.company_score[kind]
            company.mean, company.share = mass / (totals[last].size - totals[first].size + 1), mass / whole
