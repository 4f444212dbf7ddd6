"""The start of a dropped document's text, which rides in the work files until the sample is drawn."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pipeline.kernels.hashing import hash_strings

CHARACTERS = 2000
ONE_IN_WHEN_LARGE = 16  # with very many files, the dropped pages' text would double the work files
_LAST_WORD = r"[^\s]{0,320}$"  # as long as an email address can be


def excerpts(texts: pa.StringArray, characters: int = CHARACTERS) -> pa.StringArray:
    """Cut between words, since half an address would escape masking."""
    starts = pc.utf8_slice_codeunits(texts, 0, characters)
    is_cut = pc.less(pc.binary_length(starts), pc.binary_length(texts)).fill_null(False)
    return pc.replace_with_mask(
        starts, is_cut, pc.replace_substring_regex(starts.filter(is_cut), _LAST_WORD, "")
    )


def has_excerpt(ids: pa.Array | pa.ChunkedArray, one_in: int) -> np.ndarray:
    return hash_strings(ids) % np.uint64(one_in) == 0


def thinned(table: pa.Table, one_in: int) -> pa.Table:
    if one_in == 1:
        return table
    fewer = pc.if_else(has_excerpt(table["id"], one_in), table["excerpt"], None)
    return table.set_column(table.column_names.index("excerpt"), "excerpt", fewer)
