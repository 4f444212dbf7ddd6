"""The settings under `monitor`, and the rules by which a yield raises an alarm."""

import math
import statistics
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Annotated, Any, Literal

import pydantic
from pydantic import Field

from core.config import Settings, listed
from core.formats.manifest import fingerprint

if TYPE_CHECKING:
    from core.formats.report import Report

TOTAL = "total"  # stands for all stages together
SNAPSHOTS_COMPARED = 6
STANDARD_ERRORS = 4  # a small run must differ by this much too, or chance alone would raise alarms
INCREMENTAL_DEDUP = "incremental_dedup"
_NO_FILTERS = ("read", "mix", "tokenize")


def _band(value: Any) -> Any:
    shares = isinstance(value, list | tuple) and all(type(share) in (int, float) for share in value)
    if not (shares and len(value) == 2 and 0 <= value[0] <= value[1] <= 1):
        raise ValueError("a band is the lowest and the highest share kept, from 0 to 1, such as [0.5, 0.9]")
    return value


def _lower_case(value: Any) -> Any:
    return value.lower() if isinstance(value, str) else value


class MonitorSettings(Settings):
    bands: dict[str, Annotated[tuple[float, float], pydantic.BeforeValidator(_band)]] = Field(
        {}, description=f"for a stage or `{TOTAL}`, the lowest and highest share of its input to keep"
    )
    max_drift: float | None = Field(
        0.1, gt=0, le=10, description="how far a yield may be from earlier snapshots', as a part of theirs"
    )
    history: Annotated[list[str] | None, pydantic.BeforeValidator(listed)] = Field(
        None, description="earlier runs, or folders of them; null looks beside --out"
    )
    on_alarm: Annotated[Literal["warn", "fail"], pydantic.BeforeValidator(_lower_case)] = Field(
        "warn", description="`fail` ends the run with exit code 1, before any training"
    )
    samples: int = Field(
        20, ge=0, le=200, description="documents that the dashboard shows for each reason; 0 keeps no text"
    )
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


@dataclass(frozen=True)
class History:
    """A run, as far as another is compared with it."""

    name: str
    report: "Report"

    @cached_property
    def yields(self) -> dict[str, tuple[int, int]]:
        return yields(self.report)

    @cached_property
    def recipe_up_to(self) -> dict[str, str]:
        """For each stage, a fingerprint of the filters' settings so far."""
        found, so_far = {}, ""
        for stage, settings in self.report.settings.items():
            if stage == INCREMENTAL_DEDUP:  # the first of a series has nothing to lose to the index
                settings = settings | {"consults": bool(self.report.segments_consulted)}
            found[stage] = so_far = so_far if stage in _NO_FILTERS else fingerprint(so_far, stage, settings)
        return found | {TOTAL: so_far}


def band_alarms(report: "Report") -> Iterator[Alarm]:
    for stage, (kept, entered) in yields(report).items():
        low, high = report.monitor.bands.get(stage, (0, 1))
        share = kept / entered if entered else 0.0
        if not low <= share <= high:
            message = f"{_kept(stage, kept, entered)}, outside its band of {100 * low:g}% to {100 * high:g}%"
            yield Alarm(stage=stage, kind="band", share=share, low=low, high=high, message=message)


def drift_alarms(own: History, others: Iterable[History], chosen_by_user: bool = False) -> Iterator[Alarm]:
    """A run that the user did not choose may be an experiment, so it counts only while its settings agree."""
    report, earlier = own.report, _earlier(own.report, others, chosen_by_user)
    for stage, (kept, entered) in own.yields.items():
        alike = {
            other.report.snapshot or other.name: other
            for other in earlier
            if other.yields.get(stage, (0, 0))[1]
            and (chosen_by_user or other.recipe_up_to[stage] == own.recipe_up_to[stage])
        }
        compared = list(alike.values())[-SNAPSHOTS_COMPARED:]
        if not (compared and entered and report.monitor.max_drift):
            continue
        before = [other.yields[stage] for other in compared]
        share, usual = kept / entered, statistics.median(k / n for k, n in before)
        kept_before, entered_before = map(sum, zip(*before, strict=True))
        pooled = (kept + kept_before) / (entered + entered_before)
        chance = math.sqrt(pooled * (1 - pooled) * (1 / entered + 1 / entered_before))
        margin = max(report.monitor.max_drift * usual, STANDARD_ERRORS * chance)
        if abs(share - usual) > margin:
            source = ", ".join(other.name for other in compared)
            message = f"{_kept(stage, kept, entered)}, far from the {usual:.1%} of {source}"
            low, high = max(0, usual - margin), min(1, usual + margin)
            yield Alarm(stage=stage, kind="drift", share=share, low=low, high=high, message=message)


def _earlier(report: "Report", others: Iterable[History], chosen_by_user: bool) -> list[History]:
    """Oldest first, and of one snapshot's runs the largest last."""

    def age(other: History) -> tuple[str, int, str]:
        run = other.report
        return run.snapshot or "", run.records if run.snapshot else 0, str(run.finished)

    def is_earlier(run: "Report") -> bool:
        return run.snapshot < report.snapshot if run.snapshot and report.snapshot else chosen_by_user

    return sorted((other for other in others if is_earlier(other.report)), key=age)


def _kept(stage: str, kept: int, entered: int) -> str:
    subject = "the whole run" if stage == TOTAL else stage
    return f"{subject} kept {kept / max(entered, 1):.1%} ({kept:,} of {entered:,})"
