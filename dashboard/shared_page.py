"""A run's report as one HTML file, with no script and nothing to fetch."""

import re
from pathlib import Path

import jinja2
from rich.filesize import decimal
from upath import UPath

from core import storage
from core.config import printable
from core.errors import RunError, UsageError
from core.formats.manifest import FailedFile
from dashboard.curation_run import CurationRun
from dashboard.queries import DAMAGE, plain_cause
from dashboard.views import pages, runs, yields

SAMPLES_OF_A_REASON = 3
CHARACTERS_SHOWN = 800
ROWS_SHOWN = 15
HERE = Path(__file__).parent


def write_page(root: UPath, file: str) -> UPath:
    target = storage.locate(file)
    if not file.strip() or target.is_dir():
        raise UsageError(f"--html {file!r} is not a file's name. Give one, such as report.html.")
    if root in target.parents and target.exists() and target.suffix.lower() not in (".html", ".htm"):
        raise UsageError(f"--html {file} would replace a file of the run. Choose another name.")
    try:
        page = render(CurationRun(printable(root.name), root, confined=False))
    except DAMAGE as error:
        raise RunError(plain_cause(error)) from None
    storage.write_bytes(target, page.encode())
    return target


def render(run: CurationRun) -> str:
    report, funnel = run.report, yields.funnel(run, yields.Slice())
    samples = {
        (stage.name, reason.name): pages.samples(run, stage.name, reason.name, yields.Slice())["documents"]
        for stage in report.stages
        for reason in stage.reasons
        if reason.dropped
    }
    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader([HERE / "templates", HERE / "static"]),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters |= {"count": "{:,}".format, "bytes": decimal, "share": _share}
    return templates.get_template("report.html").render(
        name=run.name,
        report=report,
        funnel=funnel,
        cost=runs.summary(run, [], runs.CPU_HOUR_PRICE)["cost"],
        samples={fate: documents[:SAMPLES_OF_A_REASON] for fate, documents in samples.items()},
        lines=pages.removed_lines(run)["lines"],
        without_folders=_without_folders,
        characters=CHARACTERS_SHOWN,
        most_rows=ROWS_SHOWN,
    )


def _without_folders(file: FailedFile) -> str:
    """Its error, which should not tell a reader where the inputs are kept."""
    before, found, after = file.error.partition(file.path)
    return re.sub(r"\S*/.*", "", before) + found + after if found else file.error


def _share(part: float, whole: float = 1) -> str:
    return f"{part / whole:.1%}" if whole else "0.0%"
