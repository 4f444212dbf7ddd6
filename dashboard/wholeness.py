"""Whether a run's files match its manifest, without making every request pay for the check."""

import math
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace

from upath import UPath

from core.manifest import Manifest
from core.shards import TRAIN
from dashboard.queries import DAMAGE, plain_cause

LARGE_MANIFEST_BYTES = 1 << 20  # a whole snapshot's lists 200,000 files, and takes seconds
REST_FOR_EACH_SECOND = 50  # between two checks of one run


@dataclass(frozen=True)
class Verdict:
    stamp: str  # of the manifest
    expires: float
    fault: str | None = None
    shards_fingerprint: str | None = None


_verdicts: dict[UPath, Verdict] = {}
_lock = threading.Lock()
_background = ThreadPoolExecutor(1)


def verdict_on(root: UPath) -> Verdict:
    """A large run is checked in the background, and counts as whole until that says otherwise."""
    manifest = root / Manifest.file_name
    stamp, large = manifest.fs.ukey(manifest.path), manifest.stat().st_size > LARGE_MANIFEST_BYTES
    with _lock:
        known = _verdicts.get(root)
        known = known if known and known.stamp == stamp else Verdict(stamp, expires=-math.inf)
        if time.monotonic() < known.expires:
            return known
        if large:
            _verdicts[root] = replace(known, expires=math.inf)
            _background.submit(_check, root, stamp, large)
            return known
    return _check(root, stamp, large)


def _check(root: UPath, stamp: str, large: bool) -> Verdict:
    started, fault, shards = time.monotonic(), None, None
    try:
        manifest = Manifest.load(root)
        shards = manifest.shards_fingerprint(TRAIN)
        if not manifest.is_intact(root):
            fault = (
                "some of this run's files are missing or have another size. Repeat its command to write them."
            )
    except DAMAGE as error:
        fault = plain_cause(error)
    rest = math.inf if large and not fault else REST_FOR_EACH_SECOND * (time.monotonic() - started)
    verdict = _verdicts[root] = Verdict(stamp, time.monotonic() + rest, fault, shards)
    return verdict
