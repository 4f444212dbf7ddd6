"""Whether a run's files match its manifest, without making every request pay for the check."""

import math
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace

from upath import UPath

from core.formats.insights import INSIGHTS
from core.formats.ledger import INDEX, LEDGER
from core.formats.manifest import Manifest
from core.formats.shards import TRAIN
from dashboard.queries import DAMAGE, plain_cause

LARGE_MANIFEST_BYTES = 1 << 20  # a whole snapshot's lists 200,000 files, and takes seconds
REST_FOR_EACH_SECOND = 50  # between two checks of one run
_WAY_OUT = "Repeat the run's command to write them again."


@dataclass(frozen=True)
class Verdict:
    stamp: str  # of the manifest
    expires: float
    message: str | None = None
    usable: bool = True  # the views need no shard, which people move elsewhere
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
    started, message, usable, shards = time.monotonic(), None, True, None
    try:
        manifest = Manifest.load(root)
        shards = manifest.shards_fingerprint(TRAIN)
        if changed := manifest.changed(root) - {"README.md"}:  # the card is the user's to edit
            message = f"some files are missing or have another size: {', '.join(sorted(changed))}. {_WAY_OUT}"
            usable = changed.isdisjoint([INSIGHTS, INDEX, LEDGER])
    except DAMAGE as error:
        message, usable = plain_cause(error), False
    rest = math.inf if large and not message else REST_FOR_EACH_SECOND * (time.monotonic() - started)
    verdict = _verdicts[root] = Verdict(stamp, time.monotonic() + rest, message, usable, shards)
    return verdict
