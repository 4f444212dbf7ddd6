"""Curate Common Crawl snapshots into token shards. What this module exports is the public API."""

from typing import TYPE_CHECKING

from crawlmill.shadowing import refuse_shadowed_packages

refuse_shadowed_packages()

from core import extras  # noqa: E402
from core.errors import CrawlmillError, RunError, UsageError  # noqa: E402
from crawlmill.api import extract, run  # noqa: E402

if TYPE_CHECKING:
    from core.formats.report import Report
    from training.data.dataset import TokenDataset

__version__ = "0.1.0"
__all__ = ["CrawlmillError", "Report", "RunError", "UsageError", "extract", "run"]
if not extras.missing("train"):  # `from crawlmill import *` must work without torch
    __all__ += ["TokenDataset"]


def __getattr__(name: str) -> type:
    """pydantic and torch would slow `crawlmill --help`."""
    if name == "Report":
        from core.formats.report import Report

        return Report
    if name == "TokenDataset":
        extras.require("train", "crawlmill.TokenDataset")
        from training.data.dataset import TokenDataset

        return TokenDataset
    raise AttributeError(f"module 'crawlmill' has no attribute '{name}'")
