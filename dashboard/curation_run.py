"""A curation folder, in whatever state it is."""

import contextlib
from dataclasses import dataclass
from functools import cached_property

from upath import UPath

from core import storage
from core.errors import CrawlmillError, RunError
from core.formats.ledger import Ledger
from core.formats.manifest import Manifest
from core.formats.report import Report
from core.formats.status import LEASE, WORK, RunStatus
from core.lease import is_held
from core.object_store import FAILURES
from dashboard.queries import DAMAGE, plain_cause
from dashboard.wholeness import verdict_on

UNDER_WAY = ("starting", "running")
_RESUME = "Repeat its command to resume it."


@dataclass
class CurationRun:
    """Made for one request, so what it caches is never stale for long."""

    name: str
    root: UPath
    confined: bool = True

    @cached_property
    def report(self) -> Report:
        """Raises the plain reason if the run is not whole."""
        if self.is_finished:
            return self._stored_report
        raise RunError(self.message or "this run is still going. This view opens when it has finished.")

    @property
    def is_finished(self) -> bool:
        return self.state == "finished"

    @property
    def state(self) -> str:
        return self._condition[0]

    @property
    def message(self) -> str | None:
        return self._condition[1]

    @cached_property
    def status(self) -> RunStatus | None:
        with contextlib.suppress(CrawlmillError, *FAILURES):
            self._file(RunStatus.file_name)
            return RunStatus.load(self.root)
        return None

    @cached_property
    def ledger(self) -> Ledger:
        self.report  # noqa: B018  (the tables of an unfinished run may be of two recipes)
        return Ledger(self.root, self.confined)

    @cached_property
    def _stored_report(self) -> Report:
        self._file(Report.file_name)
        return Report.load(self.root)

    @cached_property
    def _condition(self) -> tuple[str, str | None]:
        try:
            if self._file(Manifest.file_name).is_file():
                self._stored_report  # noqa: B018  (it may be damaged)
                verdict = verdict_on(self.root)
                return "finished" if verdict.usable else "damaged", verdict.message
            return self._unfinished()
        except DAMAGE as error:
            return "damaged", plain_cause(error)

    def _unfinished(self) -> tuple[str, str | None]:
        status = self.status
        if is_held(self._file(LEASE)):
            return status.state if status and status.state in UNDER_WAY else "starting", None
        if status and status.state == "failed":
            return "failed", status.error
        if status and status.state != "finished":
            return "stopped", f"this run was stopped before it finished. {_RESUME}"
        if any((self.root / name).exists() for name in (WORK, Report.file_name, "ledger")):
            return (
                "damaged",
                f"this run has no manifest.json, so it is only half written or copied. {_RESUME}",
            )
        return "empty", "there is no run in this folder yet."

    def _file(self, path: str) -> UPath:
        return storage.inside(self.root, path) if self.confined else self.root / path
