"""What a stage is: an Arrow batch in, new columns and a drop reason per row out."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import ClassVar, Generic, Literal, TypeVar

import numpy as np
import pyarrow as pa

from core.config import Settings
from core.models import ModelFile

# The `line_kinds` column holds one of these letters for each "\n"-separated line of `text`.
PROSE, CODE, FORMULA, TABLE = "p", "c", "f", "t"

_COMPARE = {"<": np.less, "<=": np.less_equal, ">": np.greater, ">=": np.greater_equal}

S = TypeVar("S", bound=Settings)


@dataclass(frozen=True)
class Reason:
    """One cause of a drop. With a measure, it drops rows where `measure <drops_if> setting`."""

    name: str
    meaning: str  # a short phrase for people
    measure: str | None = None  # a ledger column
    drops_if: Literal["<", "<=", ">", ">="] | None = None
    setting: str | None = None  # the key that changes it; a null threshold turns the rule off
    spares_skipped: bool = False  # a row that the stage calls skipped has the measure, but is not held to it

    @property
    def has_threshold(self) -> bool:
        return bool(self.measure and self.drops_if and self.setting)

    def breaks(self, values: np.ndarray, threshold: float | None) -> np.ndarray:
        """NaN breaks no rule."""
        if threshold is None or self.drops_if is None:
            return np.zeros(len(values), bool)
        return _COMPARE[self.drops_if](values, threshold)


def too_high(stage: str, name: str, meaning: str, measure: str | None = None) -> Reason:
    """A reason whose setting `max_X` bounds the column `<stage>_X`. X is `measure`, or else `name`."""
    return Reason(name, meaning, f"{stage}_{measure or name}", ">", f"max_{measure or name}")


@dataclass(frozen=True)
class Outcome:
    """A stage's answer. Every array has one entry for each row of the batch."""

    reasons: pa.StringArray  # null keeps the row
    columns: Mapping[str, pa.Array] = field(default_factory=dict)  # measures, or a rewritten `text`
    skipped: pa.StringArray | None = None  # why a row was not (fully) judged: "language:zh", "domain:code"


class Stage(Generic[S]):
    """Built once in the driver, then pickled to workers: hold paths here and load models lazily.

    A batch has the columns `id`, `url`, `text`, `line_kinds`, `language` and `domain` (all
    `string`; `url` and the last two may be null) and the measures of earlier stages. Before
    extraction, a web page has `html`, `content_type` and its opt-out headers in place of its text.
    """

    name: ClassVar[str]
    version: ClassVar[int] = 1  # raise it when the same input and settings give another result
    settings_type: ClassVar[type[Settings]]
    reasons: ClassVar[Sequence[Reason]] = ()
    runs_network = False  # a neural one: the stage then gets a pass of its own, on actors that hold the GPUs
    spared_sources: Sequence[str] = ()  # the named sources whose documents it is not shown

    def __init__(self, settings: S, offline: bool = False) -> None:
        """Subclasses find and check their files here, so that a mistake shows before any work."""
        self.settings = settings
        self.files: list[ModelFile] = []

    def apply(self, batch: pa.RecordBatch) -> Outcome:
        """Judge each row on its own. Any batch, an empty one too, gives the same columns and types."""
        raise NotImplementedError

    def covers(self, language: str) -> bool:
        """Whether its models and lists are fit for the language."""
        return True

    def first_broken(self, measures: Mapping[str, pa.Array]) -> pa.StringArray:
        """Name each row's first reason whose threshold is passed. A null measure passes none."""
        first = np.full(len(next(iter(measures.values()))), -1)
        for index, reason in enumerate(self.reasons):
            if reason.setting and reason.measure and reason.measure in measures:
                values = measures[reason.measure].to_numpy(zero_copy_only=False)  # nulls become NaN
                first[(first < 0) & reason.breaks(values, getattr(self.settings, reason.setting))] = index
        names = pa.array([reason.name for reason in self.reasons], pa.string())
        return names.take(pa.array(first, mask=first < 0))
