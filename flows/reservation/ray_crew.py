"""A run's ranks on Ray: a placement group holds the devices, and an actor on each node starts its ranks.

The driver supervises them, so that the folder's lease and the count of restarts outlive any node.
"""

import math
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, Self

import ray
from ray.util.placement_group import PlacementGroup
from ray.util.scheduling_strategies import PlacementGroupSchedulingStrategy

from flows.reservation.layout import Layout
from flows.reservation.shared_folders import Probe, SharedFolders
from flows.reservation.survey import Environment, adopt, environment_for, explained, node_name
from training.launch.crew import POLL_SECONDS, SECONDS_TO_EXIT, LocalCrew, Message, NodeLost

SECONDS_BEFORE_WAITING_IS_SAID = 20.0
SECONDS_TO_END = SECONDS_TO_EXIT + 60  # a node that takes longer counts as lost


@ray.remote
class _NodeCrew(LocalCrew):
    """Ray ends it with the driver, and its ranks end with it."""

    def __init__(self, numbers: range, size: int, environment: Environment) -> None:
        adopt(environment)
        super().__init__(numbers, size, ray.util.get_node_ip_address() if len(numbers) < size else None)
        self.prepare()

    def name(self) -> str:
        return node_name(ray.util.get_node_ip_address(), ray.get_runtime_context().get_node_id())

    def check(self, probe: Probe) -> None:
        probe.check(self.name())

    def report(self) -> tuple[list[Message], int]:
        """In batches, since a call for each message would take a core from the ranks."""
        messages, until = [], time.monotonic() + POLL_SECONDS
        while time.monotonic() < until:
            messages += self.listen()
        return messages, self.bytes_moved()


@dataclass(eq=False)
class _Member:
    actor: Any
    name: str = ""
    report: ray.ObjectRef | None = None  # asked for, and not read yet
    moved: int = 0
    lost: bool = False


@dataclass
class RayCrew:
    """Reserves at the first `prepare`, and holds the devices for all stages until the context ends."""

    layout: Layout
    threads: int  # of each rank
    folders: SharedFolders
    say: Callable[[str], None]
    stop: threading.Event
    check_services: Callable[[], None]
    _group: PlacementGroup | None = None
    _members: dict[int, _Member] = field(default_factory=dict)  # by the index of their part

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._group:
            self.check_services()  # a dead Ray would never answer
            ray.util.remove_placement_group(self._group)  # which ends its actors

    def prepare(self) -> None:
        """Ray places a lost node's part of the group again, as soon as another has room for it."""
        bundles = [part.resources(self.threads) for part in self.layout.parts]
        self._group = self._group or ray.util.placement_group(bundles, strategy="STRICT_SPREAD")
        while True:
            for index, bundle in enumerate(bundles):
                if index not in self._members:
                    self._members[index] = self._hire(index, bundle)
            with suppress(NodeLost):
                for member, name in zip(self._all, self._placed(bundles), strict=True):
                    member.name = name
                with self.folders.probe() as probe:  # a node may have joined since the survey
                    self._ask(self._all, "check", probe)
                return
            self._dismiss_lost()

    def start(self, pickled_job: bytes) -> None:
        meeting = self._ask(self._all[:1], "host_meeting")[0] if len(self._all) > 1 else None
        self._ask(self._all, "start", ray.put(pickled_job), meeting)

    def listen(self) -> list[Message]:
        """A silent node holds up neither the others' news nor the watch for hangs."""
        self.check_services()
        for member in self._all:
            member.report = member.report or member.actor.report.remote()
        asked = {member.report: member for member in self._all}
        messages = []
        for report in ray.wait(list(asked), num_returns=len(asked), timeout=POLL_SECONDS)[0]:
            member = asked[report]
            member.report = None
            news, member.moved = self._read(member, report)
            messages += news
        return messages

    def bytes_moved(self) -> int:
        return sum(member.moved for member in self._all)

    def ask_to_stop(self) -> None:
        self.say("Stopping after a checkpoint. Interrupt again to stop without one.")
        for member in self._all:
            member.actor.ask_to_stop.remote()

    def end(self, gently: bool) -> list[str]:
        calls = {member: member.actor.end.remote(gently) for member in self._all if not member.lost}
        deadline = time.monotonic() + SECONDS_TO_END
        for member, call in calls.items():
            member.report, member.moved = None, 0
            with suppress(NodeLost):
                self._read(member, call, deadline)
        return self._dismiss_lost()

    @property
    def _all(self) -> list[_Member]:
        return [member for _, member in sorted(self._members.items())]

    def _hire(self, index: int, bundle: dict[str, float]) -> _Member:
        assert self._group
        part = self.layout.parts[index]
        options = {
            "num_cpus": bundle["CPU"],
            "num_gpus": bundle.get("GPU", 0),
            "scheduling_strategy": PlacementGroupSchedulingStrategy(self._group, index),
        }
        actor = _NodeCrew.options(**options)  # type: ignore[attr-defined]
        return _Member(actor.remote(part.ranks, self.layout.ranks, environment_for(part.like)))

    def _dismiss_lost(self) -> list[str]:
        lost = [self._members.pop(index) for index, member in sorted(self._members.items()) if member.lost]
        for member in lost:
            ray.kill(member.actor)  # it may be only out of reach
        return [member.name for member in lost]

    def _placed(self, bundles: list[dict[str, float]]) -> list[str]:
        """The nodes' names, once every actor has one."""
        calls = [member.actor.name.remote() for member in self._all]
        say_at = time.monotonic() + SECONDS_BEFORE_WAITING_IS_SAID
        while ray.wait(calls, num_returns=len(calls), timeout=POLL_SECONDS)[1] and not self.stop.is_set():
            self.check_services()
            if time.monotonic() > say_at:
                say_at = math.inf
                gpus, cpus = (sum(bundle.get(kind, 0) for bundle in bundles) for kind in ("GPU", "CPU"))
                self.say(
                    f"Waiting for Ray to have {gpus:g} GPU(s) and {cpus:g} CPU(s) free on {len(bundles)} "
                    "node(s). To go on with fewer, interrupt, and repeat the command with a lower --ranks."
                )
        if self.stop.is_set():
            raise KeyboardInterrupt
        return [self._read(member, call) for member, call in zip(self._all, calls, strict=True)]

    def _ask(self, members: list[_Member], method: str, *arguments: Any) -> list[Any]:
        calls = {member: getattr(member.actor, method).remote(*arguments) for member in members}
        return [self._read(member, call) for member, call in calls.items()]

    def _read(self, member: _Member, call: ray.ObjectRef, deadline: float = math.inf) -> Any:
        while not (ready := ray.wait([call], timeout=POLL_SECONDS)[0]) and time.monotonic() < deadline:
            self.check_services()
        try:
            if ready:
                return ray.get(call)
        except ray.exceptions.RayTaskError as error:
            raise explained(error, member.name) from None
        except ray.exceptions.RayError as error:
            if getattr(error, "actor_init_failed", False):  # as would the next one's
                raise explained(error, member.name or "that Ray chose") from None
        member.lost = True
        raise NodeLost
