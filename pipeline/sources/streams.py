"""Open a file anywhere as a stream of bytes."""

import contextlib
import io
import tempfile
import time
from collections.abc import Generator, Iterator
from pathlib import Path
from typing import IO, Any

from botocore.exceptions import EndpointConnectionError, NoCredentialsError

from core.errors import RunError
from core.user_files.compression import DAMAGE, opener_of
from pipeline.sources.file_systems import file_system, is_mirror
from pipeline.sources.records import BlockedError, CutFileError, MissingError, UnreachableError
from pipeline.sources.settings import ReadSettings
from pipeline.sources.uris import is_http, is_local, is_on_s3, shown

Chunks = Generator[bytes, None, None]

CHUNK_BYTES = 1 << 18


def cut_file(name: str, where: str) -> CutFileError:
    return CutFileError(
        f"{name} is truncated: it ends {where}. Copy or download it again, then run the same command."
    )


def stored_chunks(uri: str, settings: ReadSettings, start: int = 0) -> Chunks:
    """The file's bytes as they are stored."""
    if is_http(uri):
        from pipeline.sources.download import download

        yield from download(uri, settings, start)
        return
    if is_on_s3(uri):
        yield from _from_s3(uri, settings, start)
        return
    with open_seekable(uri) as stream, _access_errors(uri):
        if start:
            stream.seek(start)
        while chunk := stream.read(CHUNK_BYTES):
            yield chunk


@contextlib.contextmanager
def temporary_copy(uri: str, settings: ReadSettings) -> Iterator[IO[bytes]]:
    """The whole file on this disk, under the stream's `name`."""
    with tempfile.NamedTemporaryFile(prefix="crawlmill-") as copy:
        copy.writelines(stored_chunks(uri, settings))
        copy.flush()
        yield copy


def _from_s3(uri: str, settings: ReadSettings, position: int) -> Chunks:
    """s3fs gives up on a throttled or broken request within seconds. We go on from where it stopped."""
    failures, first_tag = 0, None
    while True:
        try:
            with open_seekable(uri) as stream, _access_errors(uri):
                tag = stream.details.get("ETag")  # type: ignore[attr-defined]
                if tag != (first_tag := first_tag or tag):
                    break
                stream.seek(position)
                while chunk := stream.read(CHUNK_BYTES):
                    position, failures = position + len(chunk), 0
                    yield chunk
                return
        except UnreachableError as error:
            failures += 1
            absent = isinstance(error.__cause__, EndpointConnectionError) and not position
            hopeless = error.__cause__ is None or isinstance(
                error.__cause__, PermissionError | NoCredentialsError
            )
            if hopeless or failures > (settings.dead_retries if absent else settings.retries):
                raise
        time.sleep(settings.wait_after(failures))
    raise UnreachableError(f"{shown(uri)} changed during its download. Run the same command again.")


@contextlib.contextmanager
def open_seekable(uri: str) -> Iterator[IO[bytes]]:
    """Open a path or an fsspec URI."""
    with _access_errors(uri):
        if is_local(uri):
            stream = Path(uri).open("rb")  # noqa: SIM115
        else:
            system, path = file_system(uri)  # held here, as an archive closes with its file system
            stream = system.open(path, "rb")
    with stream:
        yield stream


@contextlib.contextmanager
def _access_errors(uri: str) -> Iterator[None]:
    try:
        yield
    except FileNotFoundError:
        raise MissingError(f"{shown(uri)} does not exist. Put it back, or check the path.") from None
    except Exception as error:  # each fsspec back end raises its own kinds
        if is_mirror(uri) and isinstance(error, PermissionError | NoCredentialsError):
            raise BlockedError(
                f"{shown(uri)} was refused ({error}). Give the mirror's credentials in "
                "CRAWLMILL_MIRROR_ACCESS_KEY_ID and CRAWLMILL_MIRROR_SECRET_ACCESS_KEY, on every node."
            ) from None
        raise UnreachableError(f"{shown(uri)} cannot be read: {error}") from error


def peek(chunks: Iterator[bytes], count: int = 32) -> tuple[bytes, Chunks]:
    """The first bytes, and the whole stream still."""
    head = b""
    while len(head) < count and (chunk := next(chunks, None)) is not None:
        head += chunk

    def again() -> Chunks:
        yield head
        yield from chunks

    return head[:count], again()


def is_compressed(head: bytes) -> bool:
    return opener_of(head) is not None


def decompressed(chunks: Iterator[bytes], name: str) -> Chunks:
    """Undo the compression that the first bytes announce, if any."""
    head, chunks = peek(chunks)
    opener = opener_of(head)
    if opener is None:
        yield from chunks
        return
    try:
        with opener(as_stream(chunks)) as stream:
            while chunk := stream.read1(CHUNK_BYTES):
                yield chunk
    except EOFError:
        raise cut_file(name, "inside its compressed data") from None
    except DAMAGE as error:
        raise RunError(f"{name} has damaged compressed data ({error}). Copy or download it again.") from None


def as_stream(chunks: Iterator[bytes]) -> io.BufferedReader:
    return io.BufferedReader(_ChunkReader(chunks), CHUNK_BYTES)


class _ChunkReader(io.RawIOBase):
    def __init__(self, chunks: Iterator[bytes]) -> None:
        self._chunks = filter(None, chunks)
        self._rest = memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, target: Any) -> int:
        rest = self._rest or memoryview(next(self._chunks, b""))
        count = min(len(target), len(rest))
        target[:count], self._rest = rest[:count], rest[count:]
        return count
