"""Whose site a host is, by the Public Suffix List that is installed with its library."""

import functools
import re
from pathlib import Path

import publicsuffixlist

from core.models import ModelFile

_IP_ADDRESS = re.compile(r"[0-9.]+|\[.*")


def suffix_file() -> ModelFile:
    return ModelFile.at(Path(publicsuffixlist.PSLFILE))


def registered_domain(host: str, suffixes: ModelFile) -> str:
    """example.co.uk for www.example.co.uk, and ann.github.io for itself."""
    return host if _IP_ADDRESS.fullmatch(host) else _suffixes(suffixes.path).privatesuffix(host) or host


def is_shared(host: str) -> bool:
    """Whether anyone can have a site below it, as below co.uk or blogspot.com."""
    return not _IP_ADDRESS.fullmatch(host) and _suffixes(Path(publicsuffixlist.PSLFILE)).is_public(host)


@functools.lru_cache(maxsize=1)
def _suffixes(path: Path) -> publicsuffixlist.PublicSuffixList:
    return publicsuffixlist.PublicSuffixList(path.read_bytes())
