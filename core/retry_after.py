"""Read the header by which a busy server asks for a pause."""

from datetime import UTC, datetime
from email.utils import parsedate_to_datetime


def seconds_asked(retry_after: str) -> float:
    """From a number of seconds or a date. 0 for anything else."""
    try:
        if retry_after[:1].isdigit():
            return float(retry_after)
        return (parsedate_to_datetime(retry_after).replace(tzinfo=UTC) - datetime.now(UTC)).total_seconds()
    except (ValueError, OverflowError):
        return 0.0
