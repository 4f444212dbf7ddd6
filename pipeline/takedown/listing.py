"""What is to be taken down: a user's list, and all that a run folder has been given so far."""

import functools
import re
from pathlib import Path
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pydantic
from upath import UPath

from core.errors import RunError, UsageError
from core.formats.manifest import StoredRecord
from core.user_files.names import CSV_SUFFIXES, suffix_of
from pipeline.filters.safety.blocklists import ALL_BELOW, DOMAIN, Blocklist, host_and_rest, url_key
from pipeline.filters.safety.list_files import entry_blocks, list_file
from pipeline.filters.safety.registered_domains import is_shared
from pipeline.ledger.tables import MIX_SCHEMA
from pipeline.stage import Reason

TAKEDOWN = "takedown"  # the stage
REASONS = (
    Reason("listed_site", "its site is in takedowns.json"),
    Reason("listed_url", "its URL is in takedowns.json"),
)
_NEXT_COLUMN = re.compile(r"[,;]*\s+|[,;]+$")
_NAMES_A_SITE = re.compile(r"(?:https?://)?(?:[\w-]+\.)+[a-z]{2,}(?:/|$)", re.IGNORECASE)


class Takedowns(StoredRecord):
    """It outlives reruns, each of which applies it again."""

    model_config = pydantic.ConfigDict(frozen=True)
    file_name = "takedowns.json"

    sites: tuple[str, ...] = ()
    urls: tuple[str, ...] = ()

    @classmethod
    def read(cls, path: Path) -> Self:
        list_file(path, "--list")
        sites, urls = set(), set()
        for entry in _entries(path):
            host, rest = host_and_rest(entry.removeprefix("*."))
            if not DOMAIN.fullmatch(host) or not {".", ":"} & set(host) or _is_address(entry):
                raise UsageError(f"--list: {path} has {entry!r:.100}, which is neither a site nor a URL.")
            if "*" in rest.removesuffix(ALL_BELOW) and rest.endswith("*"):
                raise UsageError(
                    f"--list: {path} has {entry!r:.100}. Write a section like example.com/blog/*."
                )
            if rest.strip("/"):
                urls.add(url_key(host, rest))
            elif host.startswith("www."):  # not the other subdomains
                urls.add(url_key(host, ALL_BELOW))
            elif is_shared(host):
                raise UsageError(
                    f"--list: {path} has {host}, under which many owners have sites. Name one of those, "
                    f"or write {host}{ALL_BELOW} for this host's own pages."
                )
            else:
                sites.add(host)
        if not sites | urls:
            raise UsageError(f"--list: {path} names no site or URL. Put one on each line, like example.com.")
        return cls(sites=tuple(sorted(sites)), urls=tuple(sorted(urls)))

    @classmethod
    def stored_in(cls, root: UPath) -> Self:
        try:
            return cls.load(root) if (root / cls.file_name).exists() else cls()
        except RunError:
            raise RunError(
                f"{root / cls.file_name} is damaged. Restore it, or delete it and repeat every takedown."
            ) from None

    def __or__(self, other: Self) -> Self:
        sites, urls = sorted({*self.sites, *other.sites}), sorted({*self.urls, *other.urls})
        return type(self)(sites=tuple(sites), urls=tuple(urls))

    def reasons(self, urls: pa.ChunkedArray) -> pa.StringArray:
        """Null for a URL that is not listed."""
        blocklist, parts = _blocklist(self), [host_and_rest(url or "") for url in urls.to_pylist()]
        site, page = blocklist.has_domain(parts), blocklist.has_url(parts)
        names = pa.array([reason.name for reason in REASONS])
        return names.take(pa.array(np.where(site, 0, 1), mask=~(site | page)))

    def marked(self, rows: pa.Table) -> pa.Table:
        """Rows of the ledger or the excerpts. A listed one loses its text, and is dropped if it was kept."""
        reasons = self.reasons(rows["url"])
        listed = reasons.is_valid()
        taken = pc.and_(listed, rows["reason"].is_null())
        changes = {"stage": (taken, TAKEDOWN), "reason": (taken, reasons)}
        # An error may quote the text.
        changes |= dict.fromkeys(("text", "error", *MIX_SCHEMA.names), (listed, None))
        for name in changes.keys() & rows.column_names:
            column = pc.if_else(*changes[name], rows[name])
            rows = rows.set_column(rows.column_names.index(name), name, column)
        return rows


@functools.lru_cache(maxsize=1)
def _blocklist(listed: Takedowns) -> Blocklist:
    return Blocklist([listed.sites], [listed.urls])


def _entries(path: Path) -> list[str]:
    """The first column. Lines above the first entry, such as a title or a header, are passed over."""
    entries: list[str] = []
    for line in (line for block in entry_blocks(path) for line in block):
        entry, *notes = _cells(line, suffix_of(path) in CSV_SUFFIXES)
        if any(_NAMES_A_SITE.match(note) for note in notes):
            raise UsageError(f"--list: {path} has {line!r:.100}. Put one on each line, in the first column.")
        if entry and (entries or "." in entry.strip(".")):
            entries.append(entry)
    return entries


def _cells(line: str, is_csv: bool) -> list[str]:
    """A URL may hold a comma, so only a CSV file has columns that commas alone separate."""
    return [cell.strip('"“”<>') for cell in (line.split("\t") if is_csv else _NEXT_COLUMN.split(line))]


def _is_address(entry: str) -> bool:
    """Whoever asked for the takedown, whose mail provider is not meant."""
    return "@" in entry.split("/")[0]
