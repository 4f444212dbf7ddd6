"""Find the files that a path, folder, glob or URL names."""

import glob
import os
import re
import stat
from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from typing import Any, Literal
from urllib.parse import unquote, urlsplit

from core.errors import UsageError
from core.user_files.compression import COMPRESSIONS
from pipeline.sources.file_systems import file_system
from pipeline.sources.records import UnreachableError
from pipeline.sources.uris import is_http, is_local, shown

# Paths are plain strings here, because pathlib takes seconds over 100,000 files.
# ruff: noqa: PTH100, PTH110, PTH111, PTH112, PTH116, PTH118, PTH207

Format = Literal["warc", "jsonl", "parquet"]

FORMATS: dict[str, Format] = {
    **dict.fromkeys(("warc", "wet", "wat"), "warc"),
    **dict.fromkeys(("jsonl", "ndjson", "json"), "jsonl"),
    **dict.fromkeys(("parquet", "pq"), "parquet"),
}
KNOWN_NAMES = "*.warc, *.wet or *.jsonl (each also as .gz, .zst, .bz2 or .xz), or *.parquet"
_WILDCARD = re.compile(r"[*?[]")


@dataclass(slots=True)
class Found:
    """A file before it has its logical path."""

    path: str  # the shortest logical path that it may get
    parents: str  # what may be put before that, should another file want the same
    uri: str
    format: Format
    identity: Hashable  # equal for two names of one file
    size: int | None = None
    stamp: str | None = None


def format_of(name: str) -> Format | None:
    stem, _, suffix = name[-16:].lower().rpartition(".")
    if suffix in COMPRESSIONS:
        stem, _, suffix = stem.rpartition(".")
        return None if FORMATS.get(suffix) == "parquet" else FORMATS.get(suffix)
    return FORMATS.get(suffix) if "." in name else None


def locate(name: str) -> list[Found]:
    if is_http(name):
        return [_url(name)]
    found = _local(name) if is_local(name) else _remote(name)
    if not found:
        raise UsageError(f"{shown(name)} has no file that crawlmill reads. Their names are {KNOWN_NAMES}.")
    return sorted(found, key=lambda file: file.path)


def local_file(path: str, parents: str, uri: str, kind: Format) -> Found:
    """One that is absent is left to fail when it is read."""
    try:
        status = os.stat(uri)
    except OSError:
        return Found(path, parents, uri, kind, uri)
    identity = (status.st_dev, status.st_ino) if status.st_ino else uri
    # Another folder's file of this name, size and time is another file. A mirror's has no `parents`.
    stamp = f"{status.st_size}-{status.st_mtime_ns}-{parents}"
    return Found(path, parents, uri, kind, identity, status.st_size, stamp)


def _url(url: str) -> Found:
    parts = urlsplit(url)
    parents, _, name = unquote(parts.path).rpartition("/")
    if "*" in parts.path or not name:
        raise UsageError(
            f"{shown(url)} is not one file, and HTTP cannot list a folder. Name each file's URL, or "
            "give a snapshot id with --mirror."
        )
    host = parts.netloc.rpartition("@")[2]
    return Found(name, host + parents, url, _named_format(name, url), (host, parts.path, parts.query))


def _local(name: str) -> list[Found]:
    given = os.path.expanduser(name)
    if os.path.isdir(given):
        root, pattern = os.path.abspath(given), ""
        paths = list(_walk(root, set()))
    elif os.path.exists(given):
        if not stat.S_ISREG(os.stat(given).st_mode):
            raise UsageError(f"{name} is a pipe or device, which a retry could not read again. Name a file.")
        root, file_name = os.path.split(os.path.abspath(given))
        return [local_file(file_name, root, os.path.abspath(given), _named_format(file_name, name))]
    else:
        root, pattern = _split_pattern(given)
        root = os.path.abspath(root)
        matches = glob.glob(pattern, root_dir=root, recursive=True) if pattern else []
        if not matches:
            raise _missing(name)
        paths, walked = [], set[tuple[int, int]]()
        for match in sorted(os.path.join(root, match).rstrip("/") for match in matches):
            paths.extend(_walk(match, walked) if os.path.isdir(match) else [match])
    start = len(root.rstrip("/")) + 1
    return [local_file(path[start:], root, path, kind) for path in paths if (kind := _listed(path, pattern))]


def _walk(folder: str, walked: set[tuple[int, int]]) -> Iterator[str]:
    """Follows links to folders, each once."""
    try:
        status = os.stat(folder)
        if (status.st_dev, status.st_ino) in walked:
            return
        walked.add((status.st_dev, status.st_ino))
        entries = sorted(os.scandir(folder), key=lambda entry: entry.name)
    except OSError as error:
        raise UsageError(f"{folder} cannot be listed: {error.strerror}. Check its permissions.") from None
    for entry in entries:
        if not entry.name.startswith("."):
            yield from _walk(entry.path, walked) if entry.is_dir() else [entry.path]


def _remote(uri: str) -> list[Found]:
    inner, chained, holder = uri.rpartition("::")
    if chained and is_local(holder):  # workers have another working directory
        uri = f"{inner}::{os.path.abspath(os.path.expanduser(holder))}"
    try:
        system, path = file_system(uri)
    except (ImportError, ValueError) as error:
        raise UsageError(f"{shown(uri)} cannot be opened: {error}") from None
    try:
        root, pattern, entries = _remote_entries(system, path, uri)
    except UsageError:
        raise
    except Exception as error:  # each back end raises its own kinds
        raise UnreachableError(f"{shown(uri)} cannot be listed: {error}") from error
    # What follows "::" is the file that holds this one, as in zip://a.jsonl::s3://bucket/all.zip.
    address, chain = uri.partition("::")[0], "".join(uri.partition("::")[1:])
    # Built from the URI as given, since some back ends leave the host or account out of their paths.
    folder = address.removesuffix(pattern) if pattern else address.removesuffix("/") + "/"
    parents = shown(folder + chain).replace("://", "/")
    found = []
    for entry_path, entry in entries.items():
        relative = entry_path[len(root) :].lstrip("/")
        kind = _listed(relative, pattern)
        if kind and entry["type"] != "directory" and "/." not in f"/{relative}":
            full = folder + relative + chain
            found.append(Found(relative, parents, full, kind, full, entry["size"], _stamp(entry)))
    return found


def _remote_entries(system: Any, path: str, uri: str) -> tuple[str, str, dict[str, dict]]:
    root, pattern = _split_pattern(path)
    if pattern:
        entries = system.glob(path, detail=True)
    elif system.isdir(path):
        return path, "", system.find(path, detail=True)
    else:
        root, _, pattern = path.rpartition("/")
        try:
            entries = {path: system.info(path)}
        except FileNotFoundError:
            raise _missing(uri) from None
        _named_format(pattern, uri)
    if not entries:
        raise _missing(uri)
    return root, pattern, entries


def _stamp(entry: dict) -> str:
    marks = ("ETag", "etag", "blob_id", "generation", "mtime", "LastModified", "last_modified", "created")
    return f"{entry['size']}-{next((entry[mark] for mark in marks if entry.get(mark)), '')}"


def _split_pattern(path: str) -> tuple[str, str]:
    """The folder before the first wildcard, and the rest."""
    wildcard = _WILDCARD.search(path)
    if not wildcard:
        return path, ""
    start = path.rfind("/", 0, wildcard.start()) + 1
    return path[:start], path[start:]


def _listed(path: str, pattern: str) -> Format | None:
    """A plain .json file among the data is a manifest or the like, unless it is asked for."""
    unasked = path[-5:].lower() == ".json" and not pattern.lower().endswith(".json")
    return None if unasked else format_of(path)


def _named_format(name: str, given: str) -> Format:
    if kind := format_of(name):
        return kind
    raise UsageError(f"{shown(given)} is of no known format. crawlmill reads {KNOWN_NAMES}.")


def _missing(name: str) -> UsageError:
    return UsageError(
        f"'{shown(name)}' {'matches no file' if _WILDCARD.search(name) else 'does not exist'}. An input is "
        "a file, folder, glob or URL, a snapshot id such as CC-MAIN-2025-47, or `latest`."
    )
