"""Files by URI, written so that nobody ever sees half of one."""

import hashlib
import io
import json
import os
import secrets
import shutil
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from upath import UPath

from core.errors import RunError, UsageError
from core.object_store import FAILURES, S3_OPTIONS, is_s3

PARTIAL_SUFFIX = ".partial"


def locate(uri: str | os.PathLike[str] | UPath) -> UPath:
    """An absolute location, which means the same in a worker with another working directory."""
    try:
        path = UPath(str(uri), **S3_OPTIONS) if is_s3(str(uri)) else UPath(uri)
        path.fs  # noqa: B018  (loads the back end)
        return path.expanduser().resolve() if is_local(path) else path
    except (ImportError, ValueError, RuntimeError) as error:
        raise UsageError(f"{uri} cannot be used as a folder: {error}") from None


def is_local(path: UPath) -> bool:
    return path.protocol in ("", "file", "local")


def check_reachable(path: UPath, flag: str) -> None:
    """Or a wrong bucket or key would look like an empty folder."""
    if not is_s3(str(path)):
        return
    bucket, _, key = path.path.partition("/")
    try:
        path.fs.call_s3("list_objects_v2", Bucket=bucket, Prefix=f"{key}/".lstrip("/"), MaxKeys=1)
    except FAILURES as error:
        raise UsageError(
            f"{flag} {path} cannot be listed: {str(error).rstrip('.')}. Check that the bucket exists, and "
            "AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY and AWS_ENDPOINT_URL."
        ) from None


def check_no_file_in_the_way(folder: UPath, named: str) -> None:
    for place in (folder, *folder.parents) if is_local(folder) else ():
        if place.exists() and not place.is_dir():
            raise UsageError(f"{named} cannot be a folder, as {place} is a file.")


def inside(root: UPath, path: str) -> UPath:
    """A file that a folder's own records name. Neither `..` nor a link may lead out of the folder."""
    found = root / path
    if path.startswith("/") or ".." in path.split("/") or (is_local(root) and not _leads_into(found, root)):
        raise RunError(f"{path} leads out of {root}, so it is not read. Put the file itself there.")
    return found


def _leads_into(path: UPath, root: UPath) -> bool:
    return Path(os.path.realpath(path.path)).is_relative_to(os.path.realpath(root.path))


@contextmanager
def create(path: UPath) -> Iterator[IO[bytes]]:
    """Write a file that appears whole or not at all."""
    if not is_local(path):  # an object store shows a file only once its upload is complete
        with tempfile.NamedTemporaryFile(prefix="crawlmill-") as staged:
            yield staged
            staged.flush()
            path.fs.put_file(staged.name, path.path)
        return
    with _written_beside(Path(path.path), Path.replace) as stream:
        yield stream


@contextmanager
def _written_beside(path: Path, publish: Callable[[Path, Path], object]) -> Iterator[IO[bytes]]:
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.{secrets.token_hex(4)}{PARTIAL_SUFFIX}")
    try:
        with io.BufferedWriter(DiskFile(str(partial), "w")) as stream:
            yield stream
        publish(partial, path)
    finally:
        partial.unlink(missing_ok=True)


class DiskFile(io.FileIO):
    """Its errors name it, so that the user learns which disk is full."""

    def write(self, data: Any) -> int:
        try:
            return super().write(data)
        except OSError as error:
            error.filename = self.name
            raise


def _publish_if_new(partial: Path, path: Path) -> None:
    try:
        os.link(partial, path)
    except FileExistsError:
        raise
    except OSError:  # the disk has no hard links, so a reader may briefly see the file empty
        path.touch(exist_ok=False)
        partial.replace(path)


def create_new(path: UPath, content: bytes) -> bool:
    """Of several who try at once, one succeeds."""
    try:
        with _written_beside(Path(path.path), _publish_if_new) if is_local(path) else path.open("xb") as new:
            new.write(content)
    except FileExistsError:
        return False
    except OSError as error:  # s3fs knows a failed condition only in Amazon's own words
        answer = getattr(error.__cause__, "response", {})
        if answer.get("ResponseMetadata", {}).get("HTTPStatusCode") not in (409, 412):
            raise
        return False
    return True


def write_bytes(path: UPath, content: bytes) -> None:
    with create(path) as stream:
        stream.write(content)


def copy(source: UPath, target: UPath) -> None:
    with source.open("rb") as given, create(target) as stream:
        shutil.copyfileobj(given, stream, 1 << 22)


def write_json(path: UPath, value: Any) -> None:
    write_bytes(path, json.dumps(value).encode())


def read_json(path: UPath) -> Any:
    """A small record of ours, or None if it is absent or was damaged, as by a power cut."""
    try:
        # In one request: a file that is opened first cannot be read once its owner has replaced it.
        return json.loads(path.fs.cat_file(path.path, **({"max_concurrency": 1} if is_s3(str(path)) else {})))
    except (FileNotFoundError, ValueError, RecursionError):
        return None


def sizes_under(root: UPath, folder: str) -> dict[str, int]:
    """The size of every file below `root/folder` by its path from `root`, from one listing."""
    root.fs.invalidate_cache()
    found = root.fs.find((root / folder).path, detail=True)
    prefix = len(root.path.rstrip("/")) + 1
    return {name[prefix:]: info["size"] for name, info in found.items() if info["type"] != "directory"}


def remove(path: UPath) -> None:
    if path.exists():
        path.fs.rm(path.path, recursive=True)


def remove_files(root: UPath, paths: Iterable[str]) -> None:
    """An object store takes a thousand in one request."""
    if is_local(root):
        for path in paths:
            (root / path).unlink(missing_ok=True)
    elif listed := [f"{root.path.rstrip('/')}/{path}" for path in paths]:
        root.fs.rm(listed)


def remove_partials(folder: UPath) -> None:
    """What killed writers left in the folder itself. For whoever holds its lease."""
    for partial in Path(folder.path).glob(f".*.{'[0-9a-f]' * 8}{PARTIAL_SUFFIX}") if is_local(folder) else ():
        partial.unlink(missing_ok=True)


class ChecksumWriter(io.RawIOBase):
    """Counts and hashes what is written, which saves reading the file back."""

    def __init__(self, stream: IO[bytes]) -> None:
        self.stream = stream
        self.size = 0
        self.sha256 = hashlib.sha256()

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        self.stream.write(data)
        self.sha256.update(data)
        written = memoryview(data).nbytes
        self.size += written
        return written

    def tell(self) -> int:
        return self.size
