"""Every name that a recipe can list."""

from core.config import Settings
from pipeline.decontamination.stage import Decontaminate
from pipeline.dedup.lines import LineDedup
from pipeline.dedup.minhash import MinHash
from pipeline.dedup.paragraphs import ParagraphDedup
from pipeline.dedup.semantic import SemanticDedup
from pipeline.dedup.urls import UrlDedup
from pipeline.extraction.stage import Extract
from pipeline.filters.content.ngram_coverage import NgramCoverage
from pipeline.filters.content.refinedweb import RefinedWeb
from pipeline.filters.content.strip_urls import StripUrls
from pipeline.filters.content.token_kl import TokenKl
from pipeline.filters.dirty_words import DirtyWords
from pipeline.filters.domain import Domain
from pipeline.filters.language import Language
from pipeline.filters.pii import Pii
from pipeline.filters.quality import Quality
from pipeline.filters.rules.c4 import C4
from pipeline.filters.rules.fineweb import FineWeb
from pipeline.filters.rules.gopher import Gopher
from pipeline.filters.rules.repetition import Repetition
from pipeline.filters.sites import Sites
from pipeline.filters.top_fraction import TopFraction
from pipeline.filters.url import Url
from pipeline.incremental.stage import IncrementalDedup
from pipeline.mixing.settings import MixSettings, TokenizeSettings
from pipeline.opt_outs.robots import Robots
from pipeline.opt_outs.stage import OptOut
from pipeline.sources.read import ReadSettings
from pipeline.stage import Stage

STAGES: dict[str, type[Stage]] = {
    stage.name: stage
    for stage in (
        Url, OptOut, Extract, StripUrls, Language, Robots,
        UrlDedup, LineDedup, MinHash, IncrementalDedup, ParagraphDedup, SemanticDedup, Sites,
        Domain, NgramCoverage, TokenKl, Repetition, Gopher, C4, FineWeb, RefinedWeb, DirtyWords,
        Quality, TopFraction, Pii, Decontaminate,
    )
}  # fmt: skip

# A setting adds one of these to a recipe that lacks it. They are in their running order.
OPTIONAL = ("opt_out", "robots", "paragraph_dedup", "top_fraction", "semantic_dedup", "decontaminate")

SETTINGS: dict[str, type[Settings]] = {
    "read": ReadSettings,
    **{name: stage.settings_type for name, stage in STAGES.items()},
    "mix": MixSettings,
    "tokenize": TokenizeSettings,
}
