"""Python's cycle collector takes a fifth of a start with torch or Prefect, and frees next to nothing."""

import atexit
import gc

ALLOCATIONS_BETWEEN_COLLECTIONS = 50_000  # Python's own is 700


def collect_rarely() -> None:
    """For a process of our own: a user's program keeps its settings."""
    gc.set_threshold(ALLOCATIONS_BETWEEN_COLLECTIONS)
    atexit.unregister(gc.freeze)
    atexit.register(gc.freeze)  # or the exit would walk every module once more
