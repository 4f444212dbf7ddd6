"""The start of a dropped document's text, which rides in the work files until the sample is drawn."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from core.hashing import hash_strings
from pipeline.filters.pii import Pii

CHARACTERS, LINE_CHARACTERS = 2000, 1000
MARGIN = 400  # longer than anything that is masked
ONE_IN_WHEN_LARGE = 16  # with very many files, the dropped pages' text would double the work files


def excerpts(texts: pa.StringArray, characters: int = CHARACTERS) -> pa.StringArray:
    return pc.utf8_slice_codeunits(texts, 0, characters + MARGIN)


def masked(starts: pa.StringArray, masking: Pii, characters: int = CHARACTERS) -> pa.StringArray:
    """Excerpts as they are published. The margin goes, since half an address in it would escape masking."""
    was_cut = pc.equal(pc.utf8_length(starts), characters + MARGIN)
    texts = masking.masked(starts)
    texts = pc.if_else(was_cut, pc.utf8_slice_codeunits(texts, 0, -MARGIN), texts)
    return pc.utf8_slice_codeunits(texts, 0, characters)


def has_excerpt(id_hashes: np.ndarray, one_in: int) -> np.ndarray:
    return id_hashes % np.uint64(one_in) == 0


def thinned(table: pa.Table, one_in: int) -> pa.Table:
    if one_in == 1:
        return table
    fewer = pc.if_else(has_excerpt(hash_strings(table["id"]), one_in), table["excerpt"], None)
    return table.set_column(table.column_names.index("excerpt"), "excerpt", fewer)
