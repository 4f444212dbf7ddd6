"""Every name that a recipe can list."""

from core.config import Settings
from pipeline.decontamination.stage import Decontaminate
from pipeline.dedup.lines import LineDedup
from pipeline.dedup.minhash import MinHash
from pipeline.dedup.urls import UrlDedup
from pipeline.extraction.stage import Extract
from pipeline.filters.dirty_words import DirtyWords
from pipeline.filters.domain import Domain
from pipeline.filters.language import Language
from pipeline.filters.pii import Pii
from pipeline.filters.quality import Quality
from pipeline.filters.rules.c4 import C4
from pipeline.filters.rules.fineweb import FineWeb
from pipeline.filters.rules.gopher import Gopher
from pipeline.filters.rules.repetition import Repetition
from pipeline.filters.url import Url
from pipeline.incremental.stage import IncrementalDedup
from pipeline.mixing.settings import MixSettings, TokenizeSettings
from pipeline.sources.read import ReadSettings
from pipeline.stage import Stage

STAGES: dict[str, type[Stage]] = {
    stage.name: stage
    for stage in (
        Url, Extract, Language, UrlDedup, LineDedup, MinHash, IncrementalDedup, Domain,
        Repetition, Gopher, C4, FineWeb, DirtyWords, Quality, Pii, Decontaminate,
    )
}  # fmt: skip

OPTIONAL = ("paragraph_dedup", "semantic_dedup", "decontaminate")  # in their running order

SETTINGS: dict[str, type[Settings]] = {
    "read": ReadSettings,
    **{name: stage.settings_type for name, stage in STAGES.items()},
    "mix": MixSettings,
    "tokenize": TokenizeSettings,
}
