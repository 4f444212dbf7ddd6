"""Tell a full disk from other failures, in whichever form a library reports it."""

import contextlib
import errno
import os
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

from core.errors import CrawlmillError, RunError

# DuckDB and safetensors pass on only the words. A quota and `ulimit -f` leave no room either.
_CAUSES = [os.strerror(code) for code in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)]
_LEAST_ROOM = 1 << 18

Folder = str | os.PathLike[str]


class FullDiskError(RunError):
    """No fault of any input, and no retry would help."""


def full_disk_error(error: BaseException, folder: Folder | None = None) -> FullDiskError | None:
    """If `error` comes from a full disk. `folder` is where files go that it does not name: else TMPDIR."""
    if isinstance(error, CrawlmillError) or not isinstance(error, Exception):
        return error if isinstance(error, FullDiskError) else None
    link: BaseException | None = error
    while link:  # a writer that fails often fails again, in other words, as it closes
        if cause := next((cause for cause in _CAUSES if cause in str(link)), None):
            file = getattr(link, "filename", None)
            return _no_room(Path(file).parent if file else folder, cause)
        link = link.__context__
    return None


def check_room(folder: Folder) -> None:
    """After a failure that gave no cause."""
    with contextlib.suppress(OSError):
        if shutil.disk_usage(folder).free < _LEAST_ROOM:
            raise _no_room(folder, _CAUSES[0]) from None


@contextlib.contextmanager
def naming_a_full_disk(folder: Folder | None = None) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if full := full_disk_error(error, folder):
            raise full from None
        raise


def _no_room(folder: Folder | None, cause: str) -> FullDiskError:
    temporary = tempfile.tempdir or os.environ.get("TMPDIR", "/tmp")  # `gettempdir` would try to write
    return FullDiskError(
        f"cannot write in {folder or f'{temporary} (TMPDIR)'}: {cause}. "
        "Finished work is kept: make room there, and repeat the command."
    )
