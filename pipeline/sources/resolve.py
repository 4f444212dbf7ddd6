"""Turn the inputs of a run into a list of files, each with a logical path of its own."""

import os
import re
from collections import Counter
from collections.abc import Callable, Container, Hashable, Sequence
from dataclasses import dataclass, field
from urllib.parse import unquote, urlsplit

from core.config import printable, user_path
from core.errors import UsageError
from core.object_store import FAILURES, is_s3
from pipeline.sources import snapshots
from pipeline.sources.file_systems import endpoint_of, file_system
from pipeline.sources.locate import Found, local_file, locate
from pipeline.sources.records import InputFile, MissingError
from pipeline.sources.settings import ReadSettings
from pipeline.sources.uris import AS_MIRROR, is_http, is_local, is_loopback, shown

SNAPSHOT_ID = re.compile(r"CC-MAIN-[\d-]+", re.IGNORECASE)
_OFFLINE_SCHEMES = {"file", "local", "memory", "zip", "tar"}


@dataclass(frozen=True)
class Inputs:
    files: list[InputFile]
    latest: str | None  # the snapshot that `latest` meant
    estimated_bytes: int
    snapshot: str | None  # if all files are of one
    files_listed: int  # before the limit
    by_snapshot: dict[str, list[str]] = field(default_factory=dict)  # the paths that came from a listing


def resolve_inputs(
    inputs: Sequence[str],
    *,
    mirror: str | None,
    limit: int | None,
    offline: bool,
    latest: str | None = None,
    settings: ReadSettings | None = None,
    is_result: Callable[[str], bool] = lambda uri: False,
) -> Inputs:
    """Files come in the order of `inputs`, then of the listing or by path. `settings` govern retries.

    `is_result` tells the run's own files, which a folder around its --out must not feed back in.
    """
    if not inputs or not all(name.strip() for name in inputs):
        raise UsageError("an input is missing. Name a snapshot id, `latest`, or a file, folder, glob or URL.")
    if limit is not None and limit < 1:
        raise UsageError(f"--limit counts files, so it must be 1 or more (got {limit}).")
    settings = settings or ReadSettings()
    found: dict[Hashable, Found] = {}
    listed: dict[Hashable, str] = {}  # each with its snapshot
    source, meant = None, None
    origins: set[str | None] = set()
    for name in dict.fromkeys(inputs):
        is_latest = name.strip().lower() == "latest"
        if is_latest or SNAPSHOT_ID.fullmatch(name.strip()):
            source = source or open_mirror(mirror, offline, settings, name)
            if is_latest:
                meant = meant or latest or source.latest()
            snapshot = meant if is_latest and meant else name.strip().upper()
            files = listed_files(source, source.paths(snapshot))
            origins.add(snapshot)
            listed.update((file.identity, snapshot) for file in files)
        else:
            origins.add(None)
            files = [file for file in locate(_checked(name, offline)) if not is_result(file.uri)]
            if not files:
                raise UsageError(f"this run would replace its own input {shown(name)}. Choose another --out.")
        for file in files:
            found.setdefault(file.identity, file)

    chosen = list(found.values())
    _separate_paths(chosen, listed)  # before the limit, so that raising it changes no id
    chosen = chosen[:limit]
    for file in chosen:
        if file.identity not in listed and is_http(file.uri):
            _describe_url(file, settings)
    from_listings = [file for file in chosen if file.identity in listed]
    estimate = sum(file.size or 0 for file in chosen)
    if source:
        estimate += unknown_bytes(source, from_listings, snapshots.FILE_BYTES, settings)
    by_snapshot: dict[str, list[str]] = {}
    for file in from_listings:
        by_snapshot.setdefault(listed[file.identity], []).append(file.path)
    resolved = [InputFile(f.path, f.uri, f.format, f.size, f.stamp) for f in chosen]
    only_origin = origins.pop() if len(origins) == 1 else None
    return Inputs(resolved, meant, estimate, only_origin, len(found), by_snapshot)


def open_mirror(
    mirror: str | None, offline: bool, settings: ReadSettings, snapshot: str = "latest"
) -> snapshots.Mirror:
    """None is Common Crawl itself."""
    return snapshots.Mirror(_mirror_root(mirror, snapshot, offline), settings)


def _checked(name: str, offline: bool, mark: str = "") -> str:
    """The name with `file://` taken off, if it is well formed and this run may read it."""
    if name.startswith("file://"):
        return unquote(name.removeprefix("file://").removeprefix("localhost"))
    for part in [] if is_local(name) else [name] if is_http(name) else name.split("::"):
        try:
            address = urlsplit(part)
            if is_http(part) and not (address.hostname and address.port != 0):
                raise ValueError("it has no host")
        except ValueError as error:
            raise UsageError(f"{shown(name)} is not a valid URL: {error}.") from None
        nearby = is_loopback(part) if is_http(part) else is_local(part) or address.scheme in _OFFLINE_SCHEMES
        if offline and not (nearby or (is_s3(part) and is_loopback(endpoint_of(mark + part) or ""))):
            raise UsageError(f"{shown(name)} needs the network. Leave out --offline, or name a local copy.")
    return name


def _mirror_root(mirror: str | None, snapshot: str, offline: bool) -> str:
    if not mirror:
        if offline:
            raise UsageError(
                f"the snapshot '{snapshot}' needs the network. Leave out --offline, or name a local --mirror."
            )
        return snapshots.DATA_URL
    root = _checked(mirror, offline, AS_MIRROR)
    if not is_local(root):
        return root
    if not user_path(root).is_dir():
        raise UsageError(
            f"the mirror {mirror} is not a folder. Name one, or a URL with its http:// or https://."
        )
    return os.path.abspath(user_path(root))  # noqa: PTH100  (links stay as the user wrote them)


def listed_files(source: snapshots.Mirror, paths: list[str]) -> list[Found]:
    pairs = zip(paths, source.uris(paths), strict=True)
    if is_local(source.root):
        return [local_file(path, "", uri, "warc") for path, uri in pairs]
    return [Found(path, "", uri, "warc", uri) for path, uri in pairs]


def _separate_paths(files: list[Found], listed: Container[Hashable]) -> None:
    """Put parent folders before the paths that collide, until none does. A listing's paths stay."""
    for file in files:
        if not file.path.isascii():  # a name on disk need not be UTF-8, but Arrow's strings must
            file.path = printable(file.path)
    while len(counts := Counter(file.path for file in files)) < len(files):
        colliding = [file for file in files if counts[file.path] > 1]
        movable = [file for file in colliding if file.identity not in listed and file.parents.strip("/")]
        for file in movable:
            file.parents, _, parent = file.parents.rstrip("/").rpartition("/")
            file.path = f"{printable(parent)}/{file.path}"
        if not movable:  # such as URLs that differ only in their query
            for number, file in enumerate(colliding, 1):
                file.path = f"{number}/{file.path}"


def _describe_url(file: Found, settings: ReadSettings) -> None:
    if file.uri.startswith(f"{snapshots.DATA_URL}/"):
        return
    from pipeline.sources.download import describe

    try:
        file.size, file.stamp = describe(file.uri, settings)
    except MissingError as error:
        raise UsageError(str(error)) from None


def unknown_bytes(source: snapshots.Mirror, files: list[Found], usual: int, settings: ReadSettings) -> int:
    """An estimate for those listed files whose own size is unknown. Common Crawl's have `usual` bytes."""
    unsized = [file for file in files if file.size is None]
    return len(unsized) * _typical_size(source, unsized[0].uri, usual, settings) if unsized else 0


def _typical_size(source: snapshots.Mirror, first_uri: str, usual: int, settings: ReadSettings) -> int:
    if is_local(source.root):
        return 0  # it is missing
    if source.is_official:
        return usual
    from pipeline.sources.download import describe

    try:
        if is_http(first_uri):
            return describe(first_uri, settings)[0] or usual
        system, path = file_system(first_uri)
        return system.size(path)
    except (MissingError, *FAILURES):
        return usual
