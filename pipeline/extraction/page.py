"""One page's bytes in, its main text out."""

from codecs import BOM_UTF8
from typing import Literal

from pydantic import Field
from w3lib.encoding import html_encoding, html_to_unicode

from core.config import Settings
from pipeline.extraction.parsing.document import parse
from pipeline.extraction.parsing.limits import parse_cost
from pipeline.extraction.parsing.slimming import SlimPage, slim
from pipeline.extraction.rendering import MainText, render
from pipeline.extraction.scoring.layout import Layout
from pipeline.extraction.scoring.scorer import bundled_scorer
from pipeline.extraction.selection import THRESHOLD, choose
from pipeline.stage import PROSE


class PageLimits(Settings):
    max_bytes: int = Field(
        16 << 20, ge=1, le=1 << 28, description="Largest page in UTF-8, with the tags that parsing repeats"
    )
    max_elements: int = Field(300_000, ge=1, description="Most elements in a page")
    max_blocks: int = Field(100_000, ge=1, description="Most paragraphs, list items and table rows in a page")
    max_depth: int = Field(2000, ge=1, le=100_000, description="Deepest nesting of elements")
    max_parse_steps: int = Field(
        200_000_000, ge=1, le=1 << 60, description="Most comparisons of tags and attributes in parsing"
    )


class ExtractSettings(PageLimits):
    engine: Literal["crawlmill", "trafilatura"] = Field(
        "crawlmill", description="The extractor; trafilatura is an optional extra"
    )
    min_score: float = Field(
        THRESHOLD,
        gt=0,
        lt=1,
        description="Score that keeps a block (less on an unclear page); higher is stricter",
    )


class PageLimitError(Exception):
    """The page is refused. The argument is the reason."""


def to_utf8(html: bytes | str, content_type: str | None = None, url: str | None = None) -> bytes:
    """Stray bytes in a UTF-8 page stay: the parser replaces them, in the little that is left to it."""
    if isinstance(html, bytes) and html_encoding(content_type, html, url=url) == "utf-8":
        return html.removeprefix(BOM_UTF8)
    text = html if isinstance(html, str) else html_to_unicode(content_type, html, url=url)[1]
    return text.encode(errors="replace").removeprefix(BOM_UTF8)


def admit(page: bytes, limits: PageLimits) -> SlimPage:
    """A UTF-8 page made ready to parse, unless it is past a limit."""
    if len(page) > limits.max_bytes:
        raise PageLimitError("too_large")
    slimmed = slim(page)
    cost = parse_cost(slimmed, limits.max_depth, limits.max_parse_steps)
    for reason, found, limit in (
        ("too_deep", cost.depth, limits.max_depth),
        ("too_many_elements", cost.elements, limits.max_elements),
        ("too_large", cost.bytes, limits.max_bytes),
        ("too_complex", cost.steps, limits.max_parse_steps),
    ):
        if found > limit:
            raise PageLimitError(reason)
    return slimmed


def main_text(page: bytes, min_score: float = THRESHOLD, limits: PageLimits | None = None) -> MainText:
    """A UTF-8 page's text and line kinds. Raises PageLimitError."""
    limits = limits or PageLimits()
    document = parse(admit(page, limits))
    if len(document.blocks) > limits.max_blocks:
        raise PageLimitError("too_many_blocks")
    if not len(document.blocks):
        return MainText("", PROSE)
    layout = Layout(document)
    return render(layout, choose(layout, bundled_scorer().probabilities(layout), min_score))


def extract_text(html: bytes | str, url: str | None = None) -> str:
    """The main text, or "" for none or past a limit. The URL helps to guess an unstated encoding."""
    try:
        return main_text(to_utf8(html, url=url)).text
    except PageLimitError:
        return ""
