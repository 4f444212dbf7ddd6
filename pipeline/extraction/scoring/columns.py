"""The scorer's features, by name. A block's features are one ROW, which the trees read as plain floats."""

import numpy as np

from pipeline.extraction.scoring.layout import COMPANIES

_HINTS = "navigation footer overlay comments related caption header"
_LANDMARKS = "nav header footer aside main article li table figure"
MARKS = [*(f"hint_{name}" for name in _HINTS.split()), *(f"landmark_{name}" for name in _LANDMARKS.split())]
REGIONS = ["landmark_main", "landmark_article", "hint_forum", "hint_product", "hint_comments"]


def _floats(names: str) -> list[tuple]:
    return [(name, "f4") for name in names.split()]


_COMPANY = _floats("blocks block_size linked prose_share images words")
_FIRST_PASS = [
    # features.py
    *_floats("size linked page_linked in_control box kind pieces controls depth"),
    *_floats("lines stops ending digits capitals symbols in_title in_description copies is_repeat"),
    *_floats("next_size previous_box next_box next_linked twins has_control"),
    *_floats("position prose_before blocks_from_title prose_from_title title_steps title_prose"),
    *_floats("core_distance core_depth wide_core_distance wide_core_depth"),
    *_floats("page_prose page_blocks page_links page_prices page_type"),
    ("page_share", "f4", len(REGIONS)),
    ("marks", "f4", len(MARKS)),
    ("company", _COMPANY, len(COMPANIES)),
    # lexicon.py
    *_floats("class_mean class_least classes_near classes_far classes_least classes_most classes_sum"),
    *_floats("words next_words heading_words"),
    *_floats("opening heading_opening outer_opening least_opening"),
]
_SECOND_PASS = [
    # context.py
    *_floats("score previous_score next_score heading_score score_before since_main until_main"),
    *_floats("page_mass page_score mass_distance mass_depth title_mass"),
    ("company_score", _floats("mean share"), len(COMPANIES)),
]
ROW = np.dtype(_FIRST_PASS + _SECOND_PASS)
FIRST_PASS_COLUMNS = np.dtype(_FIRST_PASS).itemsize // 4


def as_matrix(rows: np.ndarray) -> np.ndarray:
    return rows.view(np.float32).reshape(len(rows), ROW.itemsize // 4)


def column_names() -> list[str]:
    names = []
    for name, kind, *count in _FIRST_PASS + _SECOND_PASS:
        if kind != "f4":
            names += [f"{company}.{field}" for company in COMPANIES for field, _ in kind]
        elif count:
            names += [f"{name}.{part}" for part in (MARKS if name == "marks" else REGIONS)]
        else:
            names.append(name)
    return names
