"""The settings under `monitor`, and the rules by which a yield raises an alarm."""

import math
import statistics
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Annotated, Any, Literal

import pydantic
from pydantic import Field

from core.config import Settings

if TYPE_CHECKING:
    from core.report import Report

TOTAL = "total"  # stands for all stages together
SNAPSHOTS_COMPARED = 6
STANDARD_ERRORS = 4  # a small run must differ by this much too, or chance alone would raise alarms


def _band(value: Any) -> Any:
    shares = isinstance(value, list | tuple) and all(type(share) in (int, float) for share in value)
    if not (shares and len(value) == 2 and 0 <= value[0] <= value[1] <= 1):
        raise ValueError("a band is the lowest and the highest share kept, from 0 to 1, such as [0.5, 0.9]")
    return value


def _listed(value: Any) -> Any:
    return [value] if isinstance(value, str) else value


def _lower_case(value: Any) -> Any:
    return value.lower() if isinstance(value, str) else value


class MonitorSettings(Settings):
    bands: dict[str, Annotated[tuple[float, float], pydantic.BeforeValidator(_band)]] = Field(
        {}, description=f"for a stage or `{TOTAL}`, the lowest and highest share of its input to keep"
    )
    max_drift: float | None = Field(
        0.1, gt=0, le=10, description="how far a yield may be from earlier snapshots', as a part of theirs"
    )
    history: Annotated[list[str] | None, pydantic.BeforeValidator(_listed)] = Field(
        None, description="earlier runs, or folders of them; null looks beside --out"
    )
    on_alarm: Annotated[Literal["warn", "fail"], pydantic.BeforeValidator(_lower_case)] = "warn"
    samples: int = Field(20, ge=0, le=200, description="documents shown for each reason; 0 keeps no text")
    seed: int = Field(0, ge=0, lt=1 << 32, description="chooses those documents")


class Alarm(pydantic.BaseModel):
    stage: str
    kind: Literal["band", "drift"]
    share: float  # of the stage's input that it kept
    low: float
    high: float
    message: str


def yields(report: "Report") -> dict[str, tuple[int, int]]:
    """Kept and entered, by stage."""
    stages = {stage.name: (stage.kept, stage.entered) for stage in report.stages}
    return stages | {TOTAL: (report.documents, report.records)}


def earlier_snapshots(report: "Report", others: Iterable["Report"]) -> list["Report"]:
    """The latest ones before this one that have its recipe, each by its largest run."""
    by_snapshot = {
        other.snapshot: other
        for other in sorted(others, key=lambda other: other.records)
        if other.recipe == report.recipe and other.snapshot and other.snapshot < (report.snapshot or "")
    }
    return [by_snapshot[snapshot] for snapshot in sorted(by_snapshot)[-SNAPSHOTS_COMPARED:]]


def band_alarms(report: "Report") -> Iterator[Alarm]:
    for stage, (kept, entered) in yields(report).items():
        low, high = report.monitor.bands.get(stage, (0, 1))
        share = kept / entered if entered else 0.0
        if not low <= share <= high:
            message = f"{_kept(stage, kept, entered)}, outside its band of {100 * low:g}% to {100 * high:g}%"
            yield Alarm(stage=stage, kind="band", share=share, low=low, high=high, message=message)


def drift_alarms(report: "Report", earlier: list["Report"]) -> Iterator[Alarm]:
    history = [yields(other) for other in earlier]
    for stage, (kept, entered) in yields(report).items():
        before = [run[stage] for run in history if run.get(stage, (0, 0))[1]]
        if not (before and entered and report.monitor.max_drift):
            continue
        share, usual = kept / entered, statistics.median(k / n for k, n in before)
        kept_before, entered_before = map(sum, zip(*before, strict=True))
        pooled = (kept + kept_before) / (entered + entered_before)
        chance = math.sqrt(pooled * (1 - pooled) * (1 / entered + 1 / entered_before))
        margin = max(report.monitor.max_drift * usual, STANDARD_ERRORS * chance)
        if abs(share - usual) > margin:
            source = "the earlier run" if len(before) == 1 else f"{len(before)} earlier runs"
            message = f"{_kept(stage, kept, entered)}, far from the {usual:.1%} of {source}"
            low, high = max(0, usual - margin), min(1, usual + margin)
            yield Alarm(stage=stage, kind="drift", share=share, low=low, high=high, message=message)


def _kept(stage: str, kept: int, entered: int) -> str:
    subject = "the whole run" if stage == TOTAL else stage
    return f"{subject} kept {kept / max(entered, 1):.1%} ({kept:,} of {entered:,})"
