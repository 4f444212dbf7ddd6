"""Check curation's compiled kernels against plain Python, on seeded hostile texts."""

from collections.abc import Iterator

from pipeline.kernel_checks.catalogue import CHECKS
from pipeline.kernel_checks.check import KernelCheck

__all__ = ["KernelCheck", "check_kernels"]


def check_kernels(cases: int, seed: int) -> Iterator[KernelCheck]:
    """One result for each check. A check stops at its first mismatch."""
    return (check.run(cases, seed) for check in CHECKS)
