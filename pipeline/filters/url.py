"""Drop pages by their address, before any work is spent on them."""

import functools
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Self
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
from pydantic import BeforeValidator, Field, ValidationInfo, model_validator

from core.config import Settings, listed, user_path
from core.errors import UsageError
from core.models import ModelFile
from pipeline.filters.safety import blocklists
from pipeline.filters.safety.list_files import BUNDLED, entry_blocks, list_file, words_in
from pipeline.filters.safety.ut1 import Ut1
from pipeline.stage import Outcome, Reason, Stage

USUAL_CATEGORIES = ("adult",)
_WORD = re.compile(r"[^\W_]+")
_LIST_SUFFIXES = (".txt", ".csv", ".tsv", ".list", ".lst", ".gz")


def _as_list(value: Any, info: ValidationInfo) -> Any:
    """A lone value is a file's path, so that a mistyped path is never taken for an entry."""
    if isinstance(value, Path) or (isinstance(value, str) and value != "bundled"):
        path = str(value)
        return (path if _names_file(path, info.field_name or "") else f"./{path}",)
    if isinstance(value, list | tuple):
        return [str(item) if isinstance(item, int | Path) else item for item in value]
    return () if value is None else (value,)


Entries = Annotated[tuple[str, ...], BeforeValidator(_as_list)]


class UrlSettings(Settings):
    domains: Entries = Field(("bundled",), description="Domains to drop, with their subdomains")
    urls: Entries = Field((), description="Single pages to drop, or sections that end in /*")
    blocklist: Path | None = Field(None, description="UT1's blacklists.tar.gz, or its folder")
    categories: Annotated[tuple[str, ...], BeforeValidator(listed)] = Field(
        USUAL_CATEGORIES, min_length=1, description="The blocklist's categories to drop"
    )
    banned_words: Entries = Field(("bundled",), description="One of these as a word of the URL drops it")
    soft_words: Entries = Field(("bundled",), description="Words of which it takes several to drop a URL")
    soft_threshold: int | None = Field(2, ge=1, description="How many different soft words drop a URL")
    banned_subwords: Entries = Field(
        ("bundled",), description="One of these anywhere in the URL's letters and digits drops it"
    )

    @model_validator(mode="after")
    def _categories_have_a_list(self) -> Self:
        if self.categories != USUAL_CATEGORIES and not self.blocklist:
            raise ValueError("categories need a list. Add --set url.blocklist=blacklists.tar.gz.")
        return self


@dataclass(frozen=True)
class _Source:
    """What one setting lists. It is the key of a cache, so that a worker reads each file once."""

    setting: str
    inline: tuple[str, ...]
    files: tuple[ModelFile, ...]


class Url(Stage[UrlSettings]):
    name = "url"
    version = 3
    settings_type = UrlSettings
    reasons = (
        Reason("domain", "its domain is on a blocklist", setting="domains"),
        Reason("url", "its URL is on a blocklist", setting="urls"),
        Reason("category", "the blocklist has it in a chosen category", setting="categories"),
        Reason("hard_blacklisted", "its URL has a banned word", setting="banned_words"),
        Reason(
            "soft_blacklisted", "its URL has several suspect words", "url_soft_words", ">=", "soft_threshold"
        ),
        Reason("blacklisted_subword", "its URL contains a banned string", setting="banned_subwords"),
    )

    def __init__(self, settings: UrlSettings, offline: bool = False) -> None:
        super().__init__(settings, offline)
        names = ("domains", "urls", "banned_words", "soft_words", "banned_subwords")
        self._sources = tuple(_source(name, getattr(settings, name)) for name in names)
        self._ut1 = (
            Ut1.at(user_path(settings.blocklist), settings.categories) if settings.blocklist else Ut1(())
        )
        self.files = [file for source in self._sources for file in source.files] + list(self._ut1.files)
        _load(self._sources, self._ut1)

    def apply(self, batch: pa.RecordBatch) -> Outcome:
        own, published, banned, soft, subwords = _load(self._sources, self._ut1)
        given = batch["url"].to_pylist()
        urls = [url or "" for url in given]
        absent = np.array([not url for url in urls], bool)
        parts = [blocklists.host_and_rest(url) for url in urls]
        words = [_WORD.findall(unquote(url).lower()) for url in urls]

        soft_words = np.array([len(soft.intersection(found)) for found in words], np.int32)
        broken = [
            own.has_domain(parts),
            own.has_url(parts),
            published.has(parts),
            [not banned.isdisjoint(found) for found in words],
            soft_words >= (self.settings.soft_threshold or np.inf),
            [any(subword in joined for subword in subwords) for joined in map("".join, words)],
        ]
        table = np.array(broken, bool) & ~absent
        names = pa.array([reason.name for reason in self.reasons])
        return Outcome(
            names.take(pa.array(table.argmax(axis=0), mask=~table.any(axis=0))),
            {"url_soft_words": pa.array(soft_words, mask=absent)},
            pa.array(["no_url" if missing else None for missing in absent], pa.string()),
        )


def _names_file(item: str, setting: str) -> bool:
    if item.startswith(("/", "./", "../", "~")):
        return not item.startswith("//")
    if setting == "urls":  # example.com/robots.txt is an entry
        return ("/" not in item and item.lower().endswith(_LIST_SUFFIXES)) or ("/" in item and _is_file(item))
    return item.lower().endswith(_LIST_SUFFIXES) or ("/" in item and _is_file(item))


def _is_file(item: str) -> bool:
    return len(item) < 255 and Path(item).is_file()


def _source(setting: str, items: tuple[str, ...]) -> _Source:
    inline, files = [], []
    for item in filter(None, map(str.strip, items)):
        if item == "bundled":
            path = BUNDLED / "url" / f"{setting}.txt"
            files += [list_file(path, f"url.{setting}")] if path.exists() else []
        elif not _names_file(item, setting):
            inline.append(item)
        elif (path := user_path(item)).is_file():
            files.append(list_file(path, f"url.{setting}"))
        else:
            raise UsageError(
                f"url.{setting}: {path} is not a file. Give the path of a list file, or entries in "
                f"brackets: --set 'url.{setting}=[first,second]'."
            )
    return _Source(setting, tuple(inline), tuple(files))


@functools.lru_cache(maxsize=2)
def _load(
    sources: tuple[_Source, ...], ut1: Ut1
) -> tuple[blocklists.Blocklist, blocklists.Blocklist, set[str], set[str], set[str]]:
    domains, urls, banned, soft, subwords = sources
    return (
        blocklists.Blocklist(
            (blocklists.domain_keys(lines, origin) for origin, lines in _lines(domains)),
            (blocklists.url_keys(lines) for _, lines in _lines(urls)),
        ),
        ut1.load(),
        _words(banned),
        _words(soft),
        _words(subwords),
    )


def _lines(source: _Source) -> Iterator[tuple[str, list[str]]]:
    yield f"url.{source.setting}", list(source.inline)
    for file in source.files:
        for lines in entry_blocks(file.path):
            yield str(file.path), lines


def _words(source: _Source) -> set[str]:
    """An entry loses its spaces and punctuation, as the URL does."""
    entries = [*source.inline, *(word for file in source.files for word in words_in(file.path))]
    return {"".join(_WORD.findall(entry.lower())) for entry in entries} - {""}
