"""Tell people of failures and yield alarms, in a form that Slack and its likes accept."""

import contextlib
import html
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, Literal

import httpx
import tenacity

from core import storage
from core.formats.monitor import Alarm
from flows.scheduled.config import ServiceConfig
from flows.scheduled.records import Records

ATTEMPTS, TIMEOUT_SECONDS, FIRST_WAIT_SECONDS = 4, 10.0, 1.0
LONGEST_MESSAGE = 2000

Event = Literal["failed", "crashed", "yield_alarm"]
_VERBS = {"failed": "failed", "crashed": "crashed", "yield_alarm": "raised a yield alarm"}


@dataclass(frozen=True)
class Webhook:
    config: ServiceConfig
    say: Callable[[str], None]

    def tell(
        self, event: Event, job: str, snapshot: str | None, message: str, alarms: Sequence[Alarm] = ()
    ) -> None:
        """Once a day for an event, job and snapshot, as a failure repeats on every tick. Never raises."""
        if not self.config.webhook:
            return
        now, records = datetime.now(UTC), Records(self.config.root)
        name = "-".join(filter(None, (now.date().isoformat(), event, job, snapshot)))
        with contextlib.suppress(Exception):  # the storage may be the very thing that has failed
            if records.read(f"sent/{name}") or records.read(f"unsent/{name}"):
                return
        message = message[:LONGEST_MESSAGE].encode(errors="backslashreplace").decode()
        subject = f"{job} of {snapshot}" if snapshot else job
        notice = {
            "text": f"crawlmill {self.config.name}: {subject} {_VERBS[event]}.\n{_quoted(message)}",
            "event": event,
            "service": self.config.name,
            "job": job,
            "snapshot": snapshot,
            "message": message,
            "alarms": [alarm.model_dump() for alarm in alarms],
            "time": now.isoformat(timespec="seconds"),
        }
        folder = "sent" if self._deliver(notice) else "unsent"
        with contextlib.suppress(Exception):
            records.write(f"{folder}/{name}", notice)

    def send_unsent(self) -> None:
        records = Records(self.config.root)
        for name in records.names("unsent") if self.config.webhook else ():
            if notice := records.read(f"unsent/{name}"):
                if not self._deliver(notice):
                    return
                records.write(f"sent/{name}", notice)
            storage.remove(records.path(f"unsent/{name}"))

    def _deliver(self, notice: dict[str, Any]) -> bool:
        retrying = tenacity.Retrying(
            retry=tenacity.retry_if_exception(_may_pass),
            stop=tenacity.stop_after_attempt(ATTEMPTS),
            wait=tenacity.wait_exponential(FIRST_WAIT_SECONDS),
            reraise=True,
        )
        url = self.config.webhook.get_secret_value()
        try:
            retrying(lambda: httpx.post(url, json=notice, timeout=TIMEOUT_SECONDS).raise_for_status())
        except (httpx.HTTPError, OSError, UnicodeError) as error:
            answered = isinstance(error, httpx.HTTPStatusError) and f"status {error.response.status_code}"
            cause = answered or type(error).__name__  # its own message would show the URL
            self.say(f"The webhook did not take a notice ({cause}). The next tick tries again.")
            return False
        return True


def _may_pass(error: BaseException) -> bool:
    if isinstance(error, httpx.HTTPStatusError):
        return error.response.is_server_error or error.response.status_code == httpx.codes.TOO_MANY_REQUESTS
    return isinstance(error, httpx.TransportError)


def _quoted(message: str) -> str:
    """An error may quote a crawled page. In a code block, and without `<`, it cannot link or mention."""
    return "```\n" + html.escape(message, quote=False).replace("`", "'") + "\n```"
