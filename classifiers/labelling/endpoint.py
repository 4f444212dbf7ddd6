"""Ask a language model behind an OpenAI-compatible endpoint."""

import os
import threading
import time
from typing import Any, cast

import httpx
import orjson
import tenacity

from classifiers.labelling.rubric import NoAnswer, Rubric, excerpt
from core.errors import RunError, UsageError
from core.retry_after import seconds_asked

KEY_VARIABLE = "CRAWLMILL_ENDPOINT_KEY"  # our own, so that no provider's key goes to another's server unasked
PATIENCE_SECONDS = 600  # for one document, with all its retries
FIRST_WAIT_SECONDS, LONGEST_WAIT_SECONDS = 1.0, 30.0
TIMEOUT_SECONDS = 120
DEAD_TRIES = 3
MAX_REPLY_BYTES = 1 << 20
REFUSALS = (400, 413, 422)  # of one document: too long, or caught by a content filter


class _Busy(Exception):
    def __init__(self, cause: str, wait: float = 0.0, dead: bool = False) -> None:
        super().__init__(cause)
        self.wait = wait
        self.dead = dead


class ChatServer:
    def __init__(self, url: str, model: str, flags: tuple[str, str], concurrency: int | None = None) -> None:
        """`flags` are those that gave the URL and the model, for messages."""
        self.name = model
        self._url_flag, self._model_flag = flags
        self._url = _chat_url(url, self._url_flag)
        self._key = os.environ.get(KEY_VARIABLE, "").strip()
        if not (self._key.isascii() and self._key.isprintable()):
            raise UsageError(f"{KEY_VARIABLE} holds characters that no key has. Set it again.")
        self._client = httpx.Client(
            headers={"Authorization": f"Bearer {self._key}"} if self._key else {},
            timeout=TIMEOUT_SECONDS,
            limits=httpx.Limits(max_connections=concurrency),
        )
        self._sampling = {"temperature": 0}
        self._closed = threading.Event()

    def close(self) -> None:
        """Also ends the waits of other threads."""
        self._closed.set()
        self._client.close()

    def ask(self, prompt: str) -> str:
        """A `NoAnswer` concerns this prompt alone, and a `RunError` the server."""
        backoff = tenacity.wait_exponential(FIRST_WAIT_SECONDS, LONGEST_WAIT_SECONDS)
        retrying = tenacity.Retrying(
            retry=tenacity.retry_if_exception_type(_Busy),
            wait=lambda state: max(backoff(state), _busy(state).wait),
            stop=tenacity.stop_before_delay(PATIENCE_SECONDS) | tenacity.stop_when_event_set(self._closed),
            before_sleep=_give_up_if_dead,
            sleep=tenacity.sleep_using_event(self._closed),
            reraise=True,
        )
        try:
            return retrying(self._ask, prompt)
        except _Busy as busy:
            raise RunError(f"gave up on {self._url.host}: {busy}. {self._way_out(busy.dead)}") from None

    def _way_out(self, dead: bool) -> str:
        return f"Check {self._url_flag} and its server, and repeat the command."

    def _ask(self, prompt: str) -> str:
        sampling = self._sampling
        response, body = self._post(
            {"model": self.name, "messages": [{"role": "user", "content": prompt}], **sampling}
        )
        status = response.status_code
        said = f"it answered HTTP {status}, {' '.join(self._without_key(body).split())[:300]!a}"
        if status in (408, 429) or status >= 500:
            wait = seconds_asked(response.headers.get("retry-after", ""))
            raise _Busy(said + f", and asks for a wait of {wait:,.0f} s" * (wait > 0), wait)
        if status == 400 and sampling and "temperature" in body:  # reasoning models take none
            self._sampling = {}
            return self._ask(prompt)
        if status in REFUSALS:
            raise NoAnswer("refused", said)
        if status != 200:
            names = f"{self._model_flag}, and the /v1 of {self._url_flag}"
            check = f"the key in {KEY_VARIABLE}" if status in (401, 403) else names
            raise RunError(f"{self._url.host} serves no request: {said}. Check {check}.")
        try:
            return self._without_key(orjson.loads(body)["choices"][0]["message"]["content"] + "")
        except (ValueError, LookupError, TypeError):
            raise NoAnswer("nonsense", said) from None

    def _post(self, request: dict[str, Any]) -> tuple[httpx.Response, str]:
        body, deadline = b"", time.monotonic() + PATIENCE_SECONDS
        try:
            with self._client.stream("POST", self._url, json=request) as response:
                for chunk in response.iter_bytes():
                    body += chunk
                    if len(body) > MAX_REPLY_BYTES or time.monotonic() > deadline:
                        raise NoAnswer("nonsense", "its answer did not end")
        except httpx.RequestError as error:
            cause = self._without_key(str(error) or type(error).__name__)
            raise _Busy(cause, dead=isinstance(error, httpx.ConnectError | httpx.ConnectTimeout)) from None
        return response, body.decode(errors="replace")

    def _without_key(self, text: str) -> str:
        """Some servers repeat a wrong key in their error."""
        return text.replace(self._key, "[key]") if len(self._key) > 3 else text


class Endpoint(ChatServer):
    """Labels documents."""

    def __init__(self, url: str, model: str, rubric: Rubric, concurrency: int) -> None:
        super().__init__(url, model, ("--endpoint", "--model"), concurrency)
        self.rubric, self.concurrency = rubric, concurrency

    def label(self, text: str) -> int | str:
        return self.rubric.read(self.ask(self.rubric.prompt(excerpt(text))))

    def _way_out(self, dead: bool) -> str:
        slower = "" if dead else ", perhaps with a lower --concurrency"
        return f"The labels so far are kept: repeat the command later{slower}."


def _chat_url(given: str, flag: str) -> httpx.URL:
    try:
        url = httpx.URL(given.strip())
    except httpx.InvalidURL:
        url = httpx.URL()
    if url.scheme not in ("http", "https") or not url.host or url.userinfo:
        raise UsageError(
            f"{flag} takes a URL such as http://localhost:8000/v1. A key goes in {KEY_VARIABLE}."
        )
    return url.copy_with(path=url.path.rstrip("/").removesuffix("/chat/completions") + "/chat/completions")


def _busy(state: tenacity.RetryCallState) -> _Busy:
    return cast(_Busy, state.outcome and state.outcome.exception())


def _give_up_if_dead(state: tenacity.RetryCallState) -> None:
    if _busy(state).dead and state.attempt_number >= DEAD_TRIES:
        raise _busy(state)
