"""Lists of domains and URLs, held as sorted 64-bit hashes: 8 bytes an entry."""

import re
from collections.abc import Iterable, Sequence
from itertools import islice
from urllib.parse import unquote

import numpy as np
from xxhash import xxh3_64_intdigest

from core.errors import UsageError

MAX_HOST_LENGTH = 253  # DNS's limit
ALL_BELOW = "/*"  # ends an entry that stands for a section of a site
MOST_SECTIONS = 16  # of one URL
_SECTION_END = re.compile("[/?&]+")
_PARTS = re.compile(r"(?:[a-z][a-z0-9+.-]*://|//)?(?:[^/?#\\]*@)?(\[[^\]/]*\]|[^/?#:\\]*)(?::\d*)?([^#]*)")
_PLAIN_DOMAINS = re.compile(r"(?:[a-z0-9_-]++(?:\.[a-z0-9_-]++)*+\n)*+")
DOMAIN = re.compile(r"[a-z0-9_.-]+|\[[0-9a-f:.]+\]")
_SINKS = {"0.0.0.0", "127.0.0.1", "::", "::1"}  # a hosts file's first column
# AdBlock's comments and exceptions, rules that hide an element, and rules that hold only on some other sites
_BLOCKS_NO_SITE = re.compile(r"^!|^\[Adblock|^@@|^[^/\s]*#[@?$%]?#|\^\$.*\b(?:domain=|badfilter)")
_WRAPPED = re.compile(r"\|\|([^/^]+)\^(?:\$.*|\|)?|(?:address|local|server)=/([^/]+)/\S*")  # and dnsmasq's


class HashedSet:
    """With five million entries, one look-up in about four trillion finds a wrong one."""

    def __init__(self, blocks: Iterable[Sequence[str]]) -> None:
        self._sorted = np.concatenate([_hashes([]), *map(_hashes, blocks)])
        self._sorted.sort()

    def __len__(self) -> int:
        return len(self._sorted)

    def holds(self, keys: Sequence[str]) -> np.ndarray:
        if not len(self):
            return np.zeros(len(keys), bool)
        hashes = _hashes(keys)
        return self._sorted.take(np.searchsorted(self._sorted, hashes), mode="clip") == hashes

    def holds_any(self, groups: Sequence[Sequence[str]]) -> np.ndarray:
        rows = np.repeat(np.arange(len(groups)), np.array([len(keys) for keys in groups], int))
        return np.isin(np.arange(len(groups)), rows[self.holds([key for keys in groups for key in keys])])


class Blocklist:
    """Takes blocks of `domain_keys` and of `url_keys`. Ask it about URLs as `host_and_rest` cuts them."""

    def __init__(self, domains: Iterable[Sequence[str]], urls: Iterable[Sequence[str]]) -> None:
        self._domains, self._urls = HashedSet(domains), HashedSet(urls)

    def __len__(self) -> int:
        return len(self._domains) + len(self._urls)

    def has_domain(self, urls: Sequence[tuple[str, str]]) -> np.ndarray:
        return self._domains.holds_any([parent_domains(host) if self._domains else () for host, _ in urls])

    def has_url(self, urls: Sequence[tuple[str, str]]) -> np.ndarray:
        return self._urls.holds_any([_with_sections(url_key(*url)) if self._urls else () for url in urls])

    def has(self, urls: Sequence[tuple[str, str]]) -> np.ndarray:
        return self.has_domain(urls) | self.has_url(urls)


def host_and_rest(url: str) -> tuple[str, str]:
    """In lower case, without scheme, user, port or fragment. Any text gives an answer."""
    host, rest = _PARTS.match(url.strip().lower()).groups()  # type: ignore[union-attr]
    host = host[-MAX_HOST_LENGTH - 1 :].strip(".")
    if not host.isascii():
        try:
            host = host.encode("idna").decode()
        except UnicodeError:
            return host, rest
    return host, rest


def url_key(host: str, rest: str) -> str:
    return host.removeprefix("www.") + unquote(rest).lower().rstrip("/")


def _with_sections(key: str) -> list[str]:
    ends = [found.start() for found in islice(_SECTION_END.finditer(key), MOST_SECTIONS)]
    return [key, *(key[:end] + ALL_BELOW for end in (*ends, len(key)))]


def parent_domains(host: str) -> list[str]:
    """The host and every domain above it."""
    labels = host.split(".")
    return [".".join(labels[start:]) for start in range(len(labels))]


def domain_keys(lines: Sequence[str], source: str) -> Sequence[str]:
    if _PLAIN_DOMAINS.fullmatch("\n".join([*lines, ""])):
        return lines  # a published list is nearly all like this
    keys = []
    wanted = (line for line in lines if not _BLOCKS_NO_SITE.search(line))
    bare = (found[1] or found[2] if (found := _WRAPPED.fullmatch(line)) else line for line in wanted)
    for cell in (cell for line in bare for cell in _cells(line) if cell not in _SINKS):
        host, rest = host_and_rest(cell.lstrip("|*").rstrip("^"))
        if rest.strip("/*") or not DOMAIN.fullmatch(host):
            raise UsageError(
                f"{source} has {cell!r:.100}, which is not a domain. Write it like example.com; "
                "a single page belongs in url.urls."
            )
        keys.append(host)
    return keys


def url_keys(lines: Sequence[str]) -> Sequence[str]:
    return [url_key(*host_and_rest(line.split()[0].strip('",;“”<>'))) for line in lines]


def _cells(line: str) -> list[str]:
    """One name, or of several columns those that look like domains."""
    found = [cell for cell in re.split(r"[\s,;\"'“”]+", line) if cell]
    return found if len(found) == 1 else [cell for cell in found if "." in cell.strip(".")]


def _hashes(keys: Sequence[str]) -> np.ndarray:
    return np.fromiter(map(xxh3_64_intdigest, map(str.encode, keys)), np.uint64, len(keys))
