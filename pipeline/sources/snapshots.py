"""List a Common Crawl snapshot's files, from Common Crawl or a mirror."""

import difflib
import json
import re
from urllib.parse import quote

from w3lib.encoding import read_bom

from core.errors import RunError, UsageError
from core.object_store import is_s3
from pipeline.sources import streams
from pipeline.sources.file_systems import is_official_bucket
from pipeline.sources.records import MissingError
from pipeline.sources.settings import ReadSettings
from pipeline.sources.uris import AS_MIRROR, is_http, shown

DATA_URL = "https://data.commoncrawl.org"
COLLINFO_URL = "https://index.commoncrawl.org/collinfo.json"
ARC_CRAWLS = ("CC-MAIN-2012", "CC-MAIN-2009-2010", "CC-MAIN-2008-2009")
FILE_BYTES = 1_100_000_000  # CC-MAIN-2025-05 has 93.46 TiB in 90,000 files
ROBOTS_FILE_BYTES = 2_000_000  # and 0.16 TiB of robots.txt captures in as many
MAX_LISTING_BYTES = 256 << 20
_SAFE_ID = re.compile(r"\w[\w.-]*", re.ASCII)
_PLAIN_BYTES = bytes(byte for byte in range(128) if quote(chr(byte)) == chr(byte))


class Mirror:
    """A folder or URL with Common Crawl's layout."""

    def __init__(self, root: str, settings: ReadSettings) -> None:
        self.root, self._settings = (AS_MIRROR if is_s3(root) else "") + root.rstrip("/"), settings
        # Neither of Common Crawl's own places holds collinfo.json.
        self.is_official = self.root == DATA_URL or is_official_bucket(self.root)

    def latest(self) -> str:
        return self.ids()[0]

    def paths(self, snapshot: str) -> list[str]:
        if snapshot in ARC_CRAWLS:
            raise UsageError(
                f"{snapshot} is in the old ARC format, which crawlmill does not read. "
                "Choose CC-MAIN-2013-20 or a later snapshot."
            )
        listing = f"{self.root}/crawl-data/{snapshot}/warc.paths.gz"
        try:
            paths = self._listed(listing)
        except MissingError:
            raise self._unknown(snapshot, listing) from None
        if not paths:
            raise RunError(f"{shown(listing)} lists no file. Copy or download it again.")
        return paths

    def robots_paths(self, snapshot: str) -> list[str]:
        """Of the files of robots.txt captures. Early crawls and many mirrors have none."""
        try:
            return self._listed(f"{self.root}/crawl-data/{snapshot}/robotstxt.paths.gz")
        except MissingError:
            return []

    def _listed(self, listing: str) -> list[str]:
        paths = [path for line in self._fetch(listing).splitlines() if (path := line.strip())]
        if paths and _may_escape("\n".join(paths)):
            entry = next(path for path in paths if _may_escape(path))
            raise RunError(
                f"{shown(listing)} lists {entry!r:.200}, which is not a path inside the mirror. "
                "Each line must be relative to the mirror, without '..'."
            )
        return paths

    def uris(self, paths: list[str]) -> list[str]:
        if is_http(self.root) and "".join(paths).encode().translate(None, _PLAIN_BYTES):
            paths = [quote(path) for path in paths]
        return [f"{self.root}/{path}" for path in paths]

    def ids(self) -> list[str]:
        """Of the WARC crawls, newest first."""
        uri = COLLINFO_URL if self.is_official else f"{self.root}/collinfo.json"
        try:
            ids = [crawl["id"] for crawl in json.loads(self._fetch(uri))]
            ids = [name for name in ids if _SAFE_ID.fullmatch(name) and name not in ARC_CRAWLS]
        except MissingError:
            if self.is_official:
                raise
            raise UsageError(
                f"{shown(uri)} does not exist. --mirror must name the folder or URL that holds "
                "collinfo.json and crawl-data/."
            ) from None
        except (ValueError, TypeError, KeyError, RecursionError):
            ids = []
        if not ids:
            raise RunError(f"{shown(uri)} is not a JSON list of crawls, each with an id. Check the mirror.")
        return ids

    def _unknown(self, snapshot: str, listing: str) -> Exception:
        known = self.ids()
        if snapshot in known:
            return MissingError(f"{shown(listing)} does not exist, though collinfo.json has {snapshot}.")
        return UsageError(
            f"unknown snapshot '{snapshot}' at {shown(self.root)}. Did you mean "
            f"'{_nearest(snapshot, known)}'? The newest is {known[0]}, which `latest` also names."
        )

    def _fetch(self, uri: str) -> str:
        data = bytearray()
        for chunk in streams.decompressed(streams.stored_chunks(uri, self._settings), shown(uri)):
            data += chunk
            if len(data) > MAX_LISTING_BYTES:
                raise RunError(f"{shown(uri)} is too large to be a listing. Check the mirror.")
        return data.decode(read_bom(bytes(data[:4]))[0] or "utf-8", "replace").removeprefix("\ufeff")


def _may_escape(lines: str) -> bool:
    marked = "/" + lines.replace("\n", "/") + "/"
    return any(part in marked for part in ("/../", "//", "\\", "\0", "<"))  # "<" begins an error page


def _nearest(snapshot: str, known: list[str]) -> str:
    """Nearest in time, since ids all look alike."""

    def week(name: str) -> int | None:
        found = re.fullmatch(r"CC-MAIN-(\d{4})-(\d\d?)", name)
        return 53 * int(found[1]) + int(found[2]) if found else None

    if (asked := week(snapshot)) is None:
        return difflib.get_close_matches(snapshot, known, n=1, cutoff=0)[0]
    return min(known, key=lambda name: abs((week(name) or 0) - asked))
