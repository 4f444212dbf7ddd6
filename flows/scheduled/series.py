"""A tick's work: choose the snapshots that are due, and take them one at a time."""

import contextlib
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property

from core import storage
from core.errors import CrawlmillError, RunError, UsageError
from core.formats.status import LEASE
from core.lease import Lease, is_held
from flows import crawl_to_model, hand_off
from flows.request import Request
from flows.scheduled.calls import call_for, training_for, with_keys_for_flags
from flows.scheduled.config import SNAPSHOT_ID, ServiceConfig
from flows.scheduled.records import Records
from flows.scheduled.webhook import Webhook
from pipeline.incremental.index import Index
from pipeline.ledger.views import headline
from pipeline.recipes.recipe import Recipe
from pipeline.sources.records import MissingError
from pipeline.sources.resolve import open_mirror
from pipeline.sources.snapshots import Mirror
from pipeline.steps.cleaning import clean

CURATE, TRAIN, BACKFILL = "curate", "curate-and-train", "backfill"


def age(snapshot: str) -> list[int]:
    """Sorts oldest first."""
    return [int(number) for number in re.findall(r"\d+", snapshot)]


@dataclass(frozen=True)
class Series:
    config: ServiceConfig
    say: Callable[[str], None]

    def check(self) -> None:
        """All that needs no answer from the mirror, so that a mistake shows at the start and not at night."""
        try:
            with self.config.as_working_directory():
                call = call_for(self.config, "latest")
                hand_off.check_stages(call, training_for(self.config, "latest"), self._recipe)
                self._mirror  # noqa: B018
                storage.check_reachable(self.config.root, "--out")
                for index in self.config.against:
                    Index.open(index, "--against", may_be_new=False)
        except UsageError as error:
            raise UsageError(f"{self.config.file}: {with_keys_for_flags(str(error))}") from None
        storage.check_no_file_in_the_way(self.config.root, f"{self.config.file}: `out`")
        self._records.read("first")  # refuses a newer format

    def curate(self, job: str = CURATE) -> None:
        with self._tick(job):
            due = self._due()
            while due and not self._is_published(due[-1]):
                self.say(f"{due.pop()} is announced, but its listing is not there yet.")
        if not due:
            self.say("No snapshot is new.")
        self._curate_each(due, job)

    def curate_and_train(self) -> None:
        """Trains on the newest snapshot alone, however many have come since the last model."""
        self.curate(TRAIN)
        with self._reported(TRAIN):
            newest = max(self._records.names("curated"), key=age, default=None)
            if not newest or self._records.read(f"trained/{newest}"):
                return
        with self._reported(TRAIN, newest), self._turn():
            if not self._records.read(f"trained/{newest}"):
                self._await_folder(newest)
                stages = hand_off.check_stages(
                    call_for(self.config, newest), training_for(self.config, newest), self._recipe
                )
                model = crawl_to_model.train_on(self.config.root / newest, stages)
                self._records.write(f"trained/{newest}", {"finished": _now(), "model": str(model)})
                self.say(f"The model of {newest} is in {model}.")

    def backfill(self, first: str, last: str | None = None) -> list[str]:
        """Gives the snapshots of the range, which are all curated by then."""
        with self._tick(BACKFILL):
            listed = self._listed()
            start, end = (_position(name, listed) for name in (first, last or first))
            if start > end:
                raise UsageError(f"{listed[start]} is later than {listed[end]}. Name the older one first.")
        self._curate_each(listed[start : end + 1], BACKFILL)
        return listed[start : end + 1]

    def _due(self) -> list[str]:
        listed = self._listed()
        first = self.config.since or (self._records.read("first") or {}).get("snapshot")
        if not first:
            first = listed[-1]
            self._records.write("first", {"snapshot": first})
        done = self._records.names("curated")
        return [name for name in listed if age(name) >= age(first) and name not in done]

    def _listed(self) -> list[str]:
        listed = sorted({name for name in self._mirror.ids() if SNAPSHOT_ID.fullmatch(name)}, key=age)
        if not listed:
            raise RunError("the mirror's collinfo.json has no id such as CC-MAIN-2025-05. Check the mirror.")
        return listed

    def _is_published(self, snapshot: str) -> bool:
        try:
            return bool(self._mirror.paths(snapshot))
        except MissingError:
            return False
        except RunError:  # its run will say so, once the older ones are done
            return True

    def _curate_each(self, snapshots: list[str], job: str) -> None:
        """A failure stops the rest: each is deduplicated against those before it."""
        if not snapshots:
            return
        with self._reported(job), self._turn():
            for snapshot in snapshots:
                with self._reported(job, snapshot):
                    if not self._records.read(f"curated/{snapshot}"):  # by the run that we waited for
                        self._curate(snapshot, job)

    def _curate(self, snapshot: str, job: str) -> None:
        self.say(f"Taking {snapshot}.")
        self._await_folder(snapshot)
        request = Request.check(hand_off.without_training(call_for(self.config, snapshot)))
        report = request.run()
        if report.alarms:
            message = "\n".join(alarm.message for alarm in report.alarms)
            self.say(f"Yield alarm in {snapshot}: {message}")
            self._webhook.tell("yield_alarm", job, snapshot, message, report.alarms)
        self._records.write(f"curated/{snapshot}", {"finished": _now(), "documents": report.documents})
        self.say(f"{snapshot}: {headline(report)}")
        if self.config.clean:
            clean(request.root)

    def _await_folder(self, snapshot: str) -> None:
        """After a restart on another machine, the dead run's lease may have some seconds left."""
        if is_held(path := self.config.root / snapshot / LEASE):
            self.say(f"Waiting for the lease on {snapshot}.")
            with Lease(path, wait=True):
                pass

    @contextlib.contextmanager
    def _tick(self, job: str) -> Iterator[None]:
        with self._reported(job):
            self._webhook.send_unsent()
            yield

    @contextlib.contextmanager
    def _turn(self) -> Iterator[None]:
        path = self._records.path("run-lease")
        if is_held(path):
            self.say("Waiting for another run of this service to end.")
        with Lease(path, wait=True):
            yield

    @contextlib.contextmanager
    def _reported(self, job: str, snapshot: str | None = None) -> Iterator[None]:
        try:
            with self.config.as_working_directory():
                yield
        except Exception as error:
            if not getattr(error, "reported", False):  # by a block inside, which knew the snapshot
                error.reported = True  # type: ignore[attr-defined]
                self._webhook.tell("failed", job, snapshot, describe(error))
            raise

    @cached_property
    def _recipe(self) -> Recipe:
        return hand_off.without_training(call_for(self.config, "latest")).checked_recipe()

    @cached_property
    def _mirror(self) -> Mirror:
        return open_mirror(self.config.mirror, self.config.offline, self._recipe.read)

    @property
    def _records(self) -> Records:
        return Records(self.config.root)

    @property
    def _webhook(self) -> Webhook:
        return Webhook(self.config, self.say)


def describe(error: BaseException) -> str:
    return str(error) if isinstance(error, CrawlmillError | OSError) else f"{type(error).__name__}: {error}"


def _position(name: str, listed: list[str]) -> int:
    name = listed[-1] if name.strip().lower() == "latest" else name.strip().upper()
    if name not in listed:
        older = [other for other in listed if age(other) <= age(name)] or listed[:1]
        raise UsageError(
            f"the mirror lists no snapshot '{name}'. Did you mean '{older[-1]}'? "
            f"It has {listed[0]} to {listed[-1]}, which `latest` also names."
        )
    return listed.index(name)


def _now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")
