"""Name each document's language, and keep the languages asked for."""

import re
from typing import Annotated, Any, Literal

import pyarrow as pa
import regex
from pydantic import AfterValidator, BeforeValidator, Field

from classifiers.domain import DOMAINS, DomainModel
from classifiers.language import find_identifier
from classifiers.language_codes import standard_code
from classifiers.sampling import sample_across
from core.config import Settings, unknown_name
from core.errors import UsageError
from pipeline.stage import CODE, FORMULA, PROSE, TABLE, Outcome, Reason, Stage

ENGLISH = "en"

_ENOUGH_PROSE = 200  # characters
_SURE = 0.9  # a score that code and formulas do not reach by chance
_FAIRLY_SURE = 0.4  # with enough prose; languages with close neighbours score little more
_LETTER = regex.compile(r"\p{L}")
_SYNTAX = re.compile(r"[{}\[\]<>=_\\|$^;*/#()]")


def _language_list(value: Any) -> Any:
    """Read `en`, `en,de`, `[EN, de]` and `all`. YAML reads Norwegian's code, `no`, as false."""
    items = value if isinstance(value, list | tuple) else [value]
    items = ["no" if item is False else item for item in items]
    if not all(isinstance(item, str) for item in items):
        raise ValueError("must be language codes, such as [en,de], or all")
    codes = {code for item in items for code in re.findall(r"[^\s,;\[\]]+", item.lower())}
    if not codes:
        raise ValueError("names no language; give codes, such as [en,de], or all")
    return "all" if "all" in codes else sorted(codes)


Languages = Annotated[list[str] | Literal["all"], BeforeValidator(_language_list)]


def _known_codes(codes: Languages) -> Languages:
    """Any other name would match no document, and all would pass."""
    for code in () if codes == "all" else codes:
        if standard_code(plain := code.removesuffix("-latn")) != plain:
            raise ValueError(f"unknown language '{code}'. Give codes, such as [en,de], or all")
    return codes


CoveredLanguages = Annotated[Languages, AfterValidator(_known_codes)]


class LanguageSettings(Settings):
    keep: Languages = Field("all", description="The languages kept, by fastText's codes, or all")
    min_score: float | None = Field(0.25, ge=0, le=1, description="The least probability of the language")
    model: str = Field(
        "auto",
        description="A fastText model's path, glotlid, py3langid, or auto: lid.176 "
        "(py3langid if offline without it)",
    )
    spare_code: bool = Field(
        True,
        description="Exempt code and formulas from min_score; they are English unless their prose is not",
    )
    sample_characters: int = Field(1500, ge=200, description="How much is judged, sampled across the text")


class Language(Stage[LanguageSettings]):
    name = "language"
    settings_type = LanguageSettings
    reasons = (
        Reason("other_language", "not in a language asked for", setting="keep"),
        Reason(
            "unsure_language", "in no clear language", "language_score", "<", "min_score", spares_skipped=True
        ),
    )

    def __init__(self, settings: LanguageSettings, offline: bool = False) -> None:
        super().__init__(settings, offline)
        self._identifier = find_identifier(settings.model, offline)
        self._domains = DomainModel() if settings.spare_code else None
        self.files = [self._identifier.file, *([self._domains.file] if self._domains else [])]
        self._known = frozenset(label.lower() for label in self._identifier.labels)
        if settings.keep != "all":
            self._check_codes(settings.keep)

    def covers(self, language: str) -> bool:
        return language.lower() in self._known

    def _check_codes(self, codes: list[str]) -> None:
        """A real language that the model lacks is no mistake beside others: the report lists it."""
        model = self._identifier.file.name
        for code in codes:
            if self.covers(code) or (standard := standard_code(code)) == code:
                continue
            if standard:
                raise UsageError(f"language.keep: unknown language '{code}'. Did you mean '{standard}'?")
            raise UsageError(f"language.keep: {unknown_name(f'language of {model}', code, self._known)}")
        if not any(map(self.covers, codes)):
            raise UsageError(
                f"language.keep: {model} knows none of {', '.join(codes)}, so nothing would be kept. "
                "Check the codes, or choose another language.model: glotlid knows the most."
            )

    def apply(self, batch: pa.RecordBatch) -> Outcome:
        rows = zip(batch["text"].to_pylist(), batch["line_kinds"].to_pylist(), strict=True)
        judged = [self._judge(text or "", kinds or "") for text, kinds in rows]
        scores = pa.array([score for _, score, _ in judged], pa.float32())
        reasons = self.first_broken({"language_score": scores}).to_pylist()
        for row, (language, _, domain) in enumerate(judged):
            if self.settings.keep != "all" and (language or "").lower() not in self.settings.keep:
                reasons[row] = "other_language"
            elif domain:
                reasons[row] = None
        return Outcome(
            pa.array(reasons, pa.string()),
            {"language": pa.array([row[0] for row in judged], pa.string()), "language_score": scores},
            pa.array([domain and f"domain:{domain}" for _, _, domain in judged], pa.string()),
        )

    def _judge(self, text: str, kinds: str) -> tuple[str | None, float, str | None]:
        """The language, its score and, for a text that is spared, its domain."""
        prose = _lines_of(text, kinds, PROSE)
        worded = prose if len(prose) >= _ENOUGH_PROSE else _lines_of(text, kinds, PROSE + TABLE)
        language, score = self._identify(worded if len(worded) >= _ENOUGH_PROSE else text)
        sure = score >= max(_SURE, self.settings.min_score or 0)
        if sure and (language == ENGLISH or len(prose) >= _ENOUGH_PROSE):
            return language, score, None
        domain = self._technical_domain(text, kinds)
        if domain is None:
            return language, score, None
        # Code may be unmarked, and prose may be marked as code, so go by each line's look as well.
        prose = _prose_like(prose)
        if len(prose) < _ENOUGH_PROSE:
            prose = _prose_like(text)
        language, score = self._identify(prose)
        if language and score >= (_FAIRLY_SURE if len(prose) >= _ENOUGH_PROSE else _SURE):
            return language, score, domain
        return ENGLISH, self._identifier.probabilities(self._sample(text)).get(ENGLISH, 0.0), domain

    def _technical_domain(self, text: str, kinds: str) -> str | None:
        if self._domains is None:
            return None
        code, formulas = len(_lines_of(text, kinds, CODE)), len(_lines_of(text, kinds, FORMULA))
        if 2 * (code + formulas) > len(text):
            return "code" if code >= formulas else "math"
        domain = DOMAINS[self._domains.probabilities(text, kinds).argmax()]
        return None if domain == "general" else domain

    def _identify(self, text: str) -> tuple[str | None, float]:
        sample = self._sample(text)
        if not _LETTER.search(sample):
            return None, 0.0
        return next(iter(self._identifier.probabilities(sample, best=1).items()), (None, 0.0))

    def _sample(self, text: str) -> str:
        sample = sample_across(text, self.settings.sample_characters)
        return sample.lower() if sample.isupper() else sample  # the models have seen little in capitals


def _lines_of(text: str, kinds: str, wanted: str) -> str:
    present = set(kinds) or {PROSE}
    if present.issubset(wanted):
        return text
    if present.isdisjoint(wanted):
        return ""
    return "\n".join(line for line, kind in zip(text.split("\n"), kinds, strict=True) if kind in wanted)


def _prose_like(text: str) -> str:
    """The lines that are long enough for a sentence and hold little syntax."""
    sized = ((line, len(line.strip().encode())) for line in text.split("\n"))
    return "\n".join(line for line, size in sized if size >= 30 and 25 * len(_SYNTAX.findall(line)) < size)
