"""The Python API. Imports are lazy, so that `import crawlmill` is quick."""

import os
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from core.formats.report import Report

Location = str | os.PathLike[str]


def extract(html: bytes | str, url: str | None = None) -> str:
    """A web page's main text, or "" if it has none."""
    from pipeline.extraction.page import extract_text

    return extract_text(html, url)


def run(
    inputs: Location | Sequence[Location],
    out: Location,
    recipe: Location = "llama3",
    *,
    set: Mapping[str, Any] | None = None,
    only: str | Sequence[str] | None = None,
    skip: str | Sequence[str] = (),
    workers: int | None = None,
    limit: int | None = None,
    mirror: Location | None = None,
    offline: bool = False,
    max_failed_files: int = 0,
    index: Location | None = None,
    against: Location | Sequence[Location] = (),
    yes: bool = False,
) -> "Report":
    """Curate `inputs` into the folder `out`. The arguments are the flags of `crawlmill run`.

    Raises `UsageError` for a mistake in the call, before any work, and `RunError` for a failed run.
    """
    from flows.request import Call, Request

    call = Call(
        inputs, out, recipe, set or {}, only, skip, workers, limit, mirror, offline, max_failed_files,
        index, against,
    )  # fmt: skip
    request = Request.check(call)
    if request.is_large and not yes:
        raise request.refusal("Pass yes=True to go ahead")
    return request.run()
