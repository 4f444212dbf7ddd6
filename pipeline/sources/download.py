"""Stream a file over HTTP, patiently and politely, resuming where a connection broke."""

import functools
import itertools
import time
import zlib
from collections.abc import Generator, Iterator
from importlib.metadata import version

import httpx

from core.retry_after import seconds_asked
from pipeline.sources.records import BlockedError, MissingError, UnreachableError
from pipeline.sources.settings import ReadSettings
from pipeline.sources.uris import is_loopback, shown

LONGEST_RETRY_AFTER = 600  # seconds; a run that is told to wait longer stops, to be resumed later
PASSING_STATUSES = {408, 425, 429, 500, 502, 503, 504, *range(520, 530)}


class _TryAgainError(Exception):
    def __init__(self, cause: str, after: float = 0.0) -> None:
        super().__init__(cause)
        self.after = after


def download(url: str, settings: ReadSettings, start: int = 0) -> Generator[bytes, None, None]:
    """Give each byte of the file once, in order. A later `start` fails on a server without ranges."""
    transfer = _Transfer(url, settings.timeout_seconds)
    transfer.position = start
    failures = unanswered = 0
    while True:
        before, asked_wait = transfer.position, 0.0
        try:
            yield from transfer.attempt()
            return
        except _TryAgainError as error:
            cause, asked_wait, dead = str(error), error.after, False
        except (httpx.TimeoutException, httpx.NetworkError, httpx.RemoteProtocolError) as error:
            cause = f"{type(error).__name__}: {error}"
            # A server that has sent part of the file exists, so a refusal may be only a restart.
            absent = isinstance(error, httpx.ConnectError) and transfer.position == 0
            dead = absent or isinstance(error, httpx.TimeoutException)
        except (httpx.HTTPError, httpx.InvalidURL) as error:
            raise UnreachableError(f"{shown(url)} cannot be fetched: {error}") from None

        if transfer.position > before:
            failures = unanswered = 0
        failures, unanswered = failures + 1, unanswered + dead
        if failures > settings.retries or unanswered > settings.dead_retries:
            setting = "retries" if failures > settings.retries else "dead_retries"
            raise UnreachableError(
                f"{shown(url)} cannot be fetched: {cause} (attempts: {failures}). Check the address and "
                f"run the same command again, or wait longer with --set read.{setting}=N."
            )
        if asked_wait > LONGEST_RETRY_AFTER:
            raise UnreachableError(
                f"{shown(url)} cannot be fetched: {cause}, and the server asks for a pause of "
                f"{asked_wait / 60:.0f} minutes. Run the same command again after that."
            )
        time.sleep(settings.wait_after(failures, asked_wait))


def describe(url: str, settings: ReadSettings) -> tuple[int | None, str | None]:
    """The file's size and stamp, as far as one HEAD request tells. Only absence is an error here."""
    try:
        response = _client(is_loopback(url)).head(url, timeout=settings.timeout_seconds)
    except (httpx.HTTPError, httpx.InvalidURL):
        return None, None
    if response.status_code in (404, 410):
        _check_status(url, response)
    if response.status_code != 200:
        return None, None
    length, validator = response.headers.get("content-length", ""), _validator(response)
    return int(length) if length.isdecimal() else None, f"{length}-{validator}"


class _Transfer:
    """What has been handed on so far, and how to tell that a later answer is of the same file."""

    def __init__(self, url: str, timeout: float) -> None:
        self.url, self.timeout = url, timeout
        self.position = self.checksum = 0
        self.validator: str | None = None
        self.ranges_work = True

    def attempt(self) -> Iterator[bytes]:
        headers = {"Range": f"bytes={self.position}-"} if self.position and self.ranges_work else {}
        client = _client(is_loopback(self.url))
        with client.stream("GET", self.url, headers=headers, timeout=self.timeout) as response:
            if headers and response.status_code == 416:
                self._stop_using_ranges()
            _check_status(self.url, response)
            validator = _validator(response)
            if self.position and validator and self.validator and validator != self.validator:
                raise self._changed()
            self.validator = validator or self.validator

            # Raw, because servers label .gz files as gzip-encoded; the readers go by the first bytes.
            chunks, total = response.iter_raw(), ""
            if response.status_code == 206:
                span, _, total = response.headers.get("content-range", "").partition("/")
                if not span.startswith(f"bytes {self.position}-"):
                    self._stop_using_ranges()
            elif self.position:
                chunks = self._after_known_bytes(chunks)
            for chunk in chunks:
                self.position += len(chunk)
                self.checksum = zlib.crc32(chunk, self.checksum)
                yield chunk
            if total.isdecimal() and self.position < int(total):
                raise _TryAgainError("the server sent only part of the range")

    def _after_known_bytes(self, chunks: Iterator[bytes]) -> Iterator[bytes]:
        """A 200 starts the file again: pass over what was handed on, and check that it is the same."""
        left, checksum = self.position, 0
        for chunk in chunks:
            checksum = zlib.crc32(chunk[:left], checksum)
            if len(chunk) >= left:
                if checksum != self.checksum:
                    raise self._changed()
                return itertools.chain([chunk[left:]], chunks)
            left -= len(chunk)
        raise _TryAgainError("the answer ended early")

    def _stop_using_ranges(self) -> None:
        self.ranges_work = False
        raise _TryAgainError("the server did not send the range asked for")

    def _changed(self) -> UnreachableError:
        return UnreachableError(f"{shown(self.url)} changed during its download. Run the same command again.")


def _check_status(url: str, response: httpx.Response) -> None:
    code = response.status_code
    status = f"HTTP {code} {response.reason_phrase}".strip()
    if code in PASSING_STATUSES:
        raise _TryAgainError(status, seconds_asked(response.headers.get("retry-after", "")))
    if code == 403:
        raise BlockedError(
            f"{shown(url)} was refused ({status}). From Common Crawl this is usually the rate limit: "
            "wait, then run the same command with fewer --workers. Elsewhere, check your access."
        )
    if code in (404, 410):
        raise MissingError(f"{shown(url)} does not exist ({status}). Check the address or the mirror.")
    if code not in (200, 206):
        raise UnreachableError(f"{shown(url)} cannot be fetched: {status}. Check your access to it.")


def _validator(response: httpx.Response) -> str | None:
    return response.headers.get("etag") or response.headers.get("last-modified")


def _stay_on_loopback(request: httpx.Request) -> None:
    """`--offline` admits loopback servers, so their redirects must not lead to the network."""
    if not is_loopback(str(request.url)):
        raise httpx.RequestError(f"it redirects away from this machine, to {request.url.host}")


@functools.cache
def _client(loopback: bool) -> httpx.Client:
    return httpx.Client(
        headers={"User-Agent": f"crawlmill/{version('crawlmill')}", "Accept-Encoding": "identity"},
        follow_redirects=True,
        trust_env=not loopback,  # a proxy cannot reach this machine's loopback
        event_hooks={"request": [_stay_on_loopback] if loopback else []},
    )
