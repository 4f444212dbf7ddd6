"""What a run folder contributes to a model's record."""

from datetime import datetime
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
from upath import UPath

from core.errors import RunError, UsageError
from core.formats.manifest import Manifest
from core.formats.report import Report
from core.formats.shards import ANNEALING, TRAIN
from training.accounts.record import DataUsed
from training.data.stream import TokenStream


def unique_tokens(folder: Path, split: str = TRAIN) -> int:
    """With a document that the mix repeats counted once."""
    report = _report(folder)
    if split == ANNEALING:
        return report.annealing.tokens if report.annealing else 0
    return sum(min(group.tokens_used, group.tokens_available) for group in report.mix)


def describe_run(folder: Path, tokens_trained: int, split: str = TRAIN) -> DataUsed:
    stream = TokenStream(folder, split)
    report = _report(stream.folder)
    return DataUsed(
        path=str(stream.folder if split == TRAIN else stream.folder / split),
        fingerprint=stream.fingerprint,
        tokens=tokens_trained,
        epochs=tokens_trained / max(unique_tokens(stream.folder, split), 1),
        recipe=report.recipe,
        inputs=report.inputs,  # stored without passwords and signed queries
        languages=report.languages,
        newest_capture=_newest_capture(stream.folder, stream.manifest),
    )


def _report(folder: Path) -> Report:
    try:
        return Report.load(UPath(folder))
    except RunError as error:
        raise UsageError(str(error)) from None


def _newest_capture(folder: Path, manifest: Manifest) -> str | None:
    """From the Parquet footers. Unknown unless all are there, as a missing file may hold the newest page."""
    dates: list[datetime] = []
    for file in manifest.files:
        if not file.path.startswith("documents/"):
            continue
        try:
            footer = pq.read_metadata(folder / file.path)
        except (OSError, pa.ArrowInvalid):
            return None
        column = footer.schema.names.index("date")
        groups = (footer.row_group(n).column(column).statistics for n in range(footer.num_row_groups))
        dates += [group.max for group in groups if group and group.has_min_max]
    return max(dates).date().isoformat() if dates else None
