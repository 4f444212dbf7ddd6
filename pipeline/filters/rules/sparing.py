"""Decide which lines and documents the rules for prose must leave alone."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import Field

from core.config import Settings
from pipeline.kernels.line_kinds import without_kinds
from pipeline.stage import CODE, FORMULA, TABLE

_LINE_KINDS = {"code": CODE, "math": FORMULA, "tables": TABLE}


class RuleSettings(Settings):
    spare: tuple[Literal["code", "math", "tables", "languages"], ...] = Field(
        ("code", "math", "tables", "languages"),
        description="What is spared the rules for English prose; [] gives the published rules",
    )

    @property
    def spared_kinds(self) -> str:
        return "".join(letter for name, letter in _LINE_KINDS.items() if name in self.spare)


def share(default: float, description: str) -> Any:
    """A threshold between 0 and 1."""
    return Field(default, ge=0, le=1, description=f"{description}; null turns the rule off")


def amount(default: float, description: str) -> Any:
    """A threshold of 0 or more."""
    return Field(default, ge=0, description=f"{description}; null turns the rule off")


@dataclass(frozen=True)
class Sparing:
    """How each row of a batch is to be judged."""

    judged: pa.StringArray  # the prose lines; all lines of a technical row
    has_spared_lines: np.ndarray
    technical: np.ndarray  # code or math as a whole
    foreign: np.ndarray  # not in English
    why_technical: pa.StringArray
    language: pa.StringArray

    def skipped(self, for_language: np.ndarray) -> pa.StringArray:
        """The cause for technical rows, and for those where a rule did not fit the language."""
        cause = pc.binary_join_element_wise("language", self.language, ":")
        return pc.coalesce(self.why_technical, pc.if_else(for_language, cause, None))


def plan_sparing(batch: pa.RecordBatch, settings: RuleSettings) -> Sparing:
    text, language = batch["text"].fill_null(""), batch["language"].fill_null("en")
    judged, has_spared_lines = text, np.zeros(len(text), bool)
    domains = [name for name in ("code", "math") if name in settings.spare]
    named = pc.binary_join_element_wise("domain", batch["domain"], ":")
    why = pc.if_else(pc.is_in(batch["domain"], pa.array(domains, pa.string())), named, None)
    if settings.spared_kinds:
        prose, removed = without_kinds(text, batch["line_kinds"], settings.spared_kinds)
        has_spared_lines = removed.sum(axis=1) > 0
        # A listing with a line of introduction is code, whatever the domain stage made of it.
        for column, name in enumerate(domains):
            mostly = 2 * removed[:, column] > pc.binary_length(text).to_numpy()
            why = pc.coalesce(why, pc.if_else(mostly, f"lines:{name}", None))
        judged = pc.if_else(why.is_valid(), text, prose)
    foreign = _mask(pc.not_equal(language, "en")) & ("languages" in settings.spare)
    return Sparing(judged, has_spared_lines, _mask(why.is_valid()), foreign, why, language)


def ratio(part: np.ndarray, whole: np.ndarray) -> np.ndarray:
    """A share of nothing is 0."""
    return part / np.maximum(whole, 1)


def columns(measures: Mapping[str, np.ndarray], unless: np.ndarray) -> dict[str, pa.Array]:
    """Ledger columns that are null where their rules do not apply."""
    return {name: pa.array(values, mask=unless) for name, values in measures.items()}


def empty_where(blank: np.ndarray) -> pa.StringArray:
    return pc.if_else(blank, "empty", None)


def _mask(values: pa.BooleanArray) -> np.ndarray:
    return values.to_numpy(zero_copy_only=False)
