"""The details that point to a person: addresses and numbers, but no IP address or key."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pipeline.filters.safety.personal import accounts, cards, emails, phones
from pipeline.filters.safety.personal.spans import digits_of, hinted

MOST_OF_A_PAGE = 1000
LAST_DIGITS = 9  # tell a number, with or without its country code
_ANY_HINT = f"{emails.HINT}|{phones.HINT}"  # which cards and accounts meet too
_FINDERS = (
    (emails.HINT, emails.find_emails),
    (phones.HINT, phones.find_phones),
    (cards.HINT, cards.find_cards),
    (accounts.HINT, accounts.find_accounts),
)


def personal_details(texts: pa.StringArray, fewest: int) -> tuple[np.ndarray, pa.StringArray]:
    """The different details of the texts that have `fewest` or more, and the row of each."""
    suspects = np.flatnonzero(pc.count_substring_regex(texts, _ANY_HINT).fill_null(0).to_numpy() >= fewest)
    texts = texts.take(suspects)
    finders = [(find, hinted(texts, hint)) for hint, find in _FINDERS]
    rows: list[int] = []
    found: list[str] = []
    for n, text in enumerate(texts.to_pylist()):
        spans = (span for find, worth_it in finders if worth_it[n] for span in find(text))
        details = sorted({_spelling(text[start:end]) for start, end in spans})[:MOST_OF_A_PAGE]
        if len(details) >= fewest:
            found += details
            rows += [suspects[n]] * len(details)
    return np.array(rows, np.int64), pa.array(found, pa.string())


def _spelling(detail: str) -> str:
    return detail.lower() if "@" in detail else digits_of(detail)[-LAST_DIGITS:]
