"""Find the WARC files that hold captures of robots.txt: a snapshot's own, and those that the user names."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from core.errors import RunError, UsageError
from core.formats.manifest import fingerprint
from pipeline.sources.records import InputFile
from pipeline.sources.resolve import (
    SNAPSHOT_ID,
    Inputs,
    listed_files,
    open_mirror,
    resolve_inputs,
    unknown_bytes,
)
from pipeline.sources.settings import ReadSettings
from pipeline.sources.snapshots import ROBOTS_FILE_BYTES, Mirror
from pipeline.sources.uris import shown

_SEGMENT = re.compile(r"(?:^|/)segments/([^/]+)/")


@dataclass(frozen=True)
class RobotsFiles:
    files: list[InputFile] = field(default_factory=list)
    estimated_bytes: int = 0
    origins: list[str] = field(default_factory=list)  # for the report: what they are, and what they leave out

    @property
    def fingerprint(self) -> str:
        return fingerprint([(file.path, file.size, file.stamp) for file in self.files])


def find_robots_files(
    pages: Inputs, named: Sequence[str], mirror: str | None, offline: bool, settings: ReadSettings
) -> RobotsFiles:
    """`named` holds files, folders, globs, URLs and snapshot ids."""
    whole = [name.upper() for name in named if SNAPSHOT_ID.fullmatch(name)]
    own = _named_files([name for name in named if not SNAPSHOT_ID.fullmatch(name)], offline, settings)
    files, estimate, origins = own.files, own.estimated_bytes, own.origins
    for snapshot in dict.fromkeys([*pages.by_snapshot, *whole]):
        source = open_mirror(mirror, offline, settings, snapshot)
        paths = _listing(source, snapshot)
        if snapshot in whole and not paths:
            raise UsageError(
                f"robots.captures: {shown(source.root)} lists no robots.txt captures for {snapshot}. "
                "Check the id, or name a --mirror that has its robotstxt.paths.gz."
            )
        listed = len(paths)
        if snapshot not in whole and len(pages.files) < pages.files_listed:
            paths = _of_the_same_segments(paths, pages.by_snapshot[snapshot])
        origins.append(_origin(snapshot, len(paths), listed))
        found = listed_files(source, paths)
        estimate += sum(file.size or 0 for file in found)
        estimate += unknown_bytes(source, found, ROBOTS_FILE_BYTES, settings)
        files += [InputFile(file.path, file.uri, "warc", file.size, file.stamp) for file in found]
    return RobotsFiles(list({file.path: file for file in files}.values()), estimate, origins)


def _origin(snapshot: str, chosen: int, listed: int) -> str:
    if not listed:
        return f"no file of {snapshot}, for which none is listed"
    if chosen == listed:
        return f"all {listed:,} file(s) of {snapshot}"
    return f"{chosen:,} of the {listed:,} files of {snapshot} (those of the segments within --limit)"


def _listing(source: Mirror, snapshot: str) -> list[str]:
    try:
        return source.robots_paths(snapshot)
    except RunError as error:
        raise RunError(f"{error} With --skip robots, that listing is not read.") from None


def _of_the_same_segments(robots: list[str], pages: list[str]) -> list[str]:
    """A segment is one fetch of the crawler, which asks for a site's robots.txt before its pages."""
    segments = {_segment(path) for path in pages}
    if None in segments:
        return robots
    return [path for path in robots if (own := _segment(path)) is None or own in segments]


def _segment(path: str) -> str | None:
    found = _SEGMENT.search(path)
    return found[1] if found else None


def _named_files(names: list[str], offline: bool, settings: ReadSettings) -> RobotsFiles:
    if not names:
        return RobotsFiles()
    try:
        found = resolve_inputs(names, mirror=None, limit=None, offline=offline, settings=settings)
    except UsageError as error:
        raise UsageError(f"robots.captures: {error}") from None
    if other := next((file for file in found.files if file.format != "warc"), None):
        raise UsageError(f"robots.captures: {shown(other.uri)} is not a WARC file. Name only *.warc files.")
    # An input may have the same name.
    files = [replace(file, path=f"robots.captures/{file.path}") for file in found.files]
    return RobotsFiles(files, found.estimated_bytes, [f"{len(files):,} file(s) of robots.captures"])
