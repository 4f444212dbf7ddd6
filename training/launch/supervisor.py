"""Watch a run's ranks, and start them again when one dies or hangs, or its machine is lost.

torchrun does the like, but it listens on every interface, and misses a lone rank that hangs.
"""

import math
import pickle
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

from core.errors import RunError
from core.formats.training_folder import EVENTS_FILE
from core.full_disk import check_room, naming_a_full_disk
from core.signals import stop_on_signals
from training.accounts.journal import Journal
from training.accounts.record import TrainingRecord
from training.launch.crew import POLL_SECONDS, Crew, LocalCrew, Message, NodeLost, wait_for_fork_server
from training.launch.folder import claimed
from training.launch.job import SECONDS_TO_START, Job
from training.loop.saving.state import whole_checkpoints

SECONDS_FOR_OTHER_FAILURES = 3 * POLL_SECONDS  # the first to be heard may be only an effect


@dataclass(frozen=True)
class _Ending:
    kind: str  # finished, stopped, refused or crashed
    cause: str = ""
    details: str = ""


def supervise(job: Job, say: Callable[[str], None], stop: threading.Event | None = None) -> TrainingRecord:
    """On this machine. SIGTERM and Ctrl-C set `stop`."""
    wait_for_fork_server()  # until then there is nothing to save, so a signal ends the wait
    with stop_on_signals(stop or threading.Event(), second_ctrl_c_interrupts=True) as stop:
        return supervise_crew(job, LocalCrew(range(job.ranks), job.ranks), say, stop)


def supervise_crew(job: Job, crew: Crew, say: Callable[[str], None], stop: threading.Event) -> TrainingRecord:
    """On `stop` the ranks write a checkpoint, and KeyboardInterrupt is raised."""
    journal, restarts, saved = Journal(job.out), 0, -1
    with naming_a_full_disk(job.out), claimed(job):
        while not (record := job.finished_record()):
            crew.prepare()
            journal.begin_attempt(job.ranks, job.devices)
            ending = _attempt(job, crew, say, stop)
            list(job.out.iterdir())  # makes an NFS client forget which files were missing
            if ending.kind == "finished" or job.finished_record():
                continue
            if ending.kind == "refused":
                with suppress(OSError):  # a full disk may be the cause
                    journal.event("failed", cause=ending.cause)
                raise RunError(ending.cause)
            if ending.kind == "stopped" or stop.is_set():
                journal.event("stopped")
                raise KeyboardInterrupt
            journal.event("interrupted", cause=ending.cause, details=ending.details)
            check_room(job.out)  # or a restart would meet the same end
            newest = max((state.step for state in whole_checkpoints(job.out)), default=0)
            restarts, saved = (1 if newest > saved else restarts + 1), newest
            if restarts > job.settings.max_restarts:
                raise RunError(
                    f"{ending.cause}, and max_restarts ({job.settings.max_restarts}) is used up. "
                    f"{job.out / EVENTS_FILE} has the details. Repeat the command to resume."
                )
            say(f"Restarting: {ending.cause}.")
    return record


def _attempt(job: Job, crew: Crew, say: Callable[[str], None], stop: threading.Event) -> _Ending:
    ending = _Ending("crashed")
    try:
        with suppress(NodeLost):
            crew.start(pickle.dumps(job))
            ending = _watch(crew, job, say, stop)
    finally:
        lost = crew.end(gently=ending.kind in ("finished", "stopped"))
    # A loss is the cause of whatever the other ranks have complained of.
    return _Ending("crashed", f"the ranks on {' and '.join(lost)} were lost") if lost else ending


def _watch(crew: Crew, job: Job, say: Callable[[str], None], stop: threading.Event) -> _Ending:
    """Until every rank has ended well, or one has not."""
    beats = dict.fromkeys(range(job.ranks), 0)  # of the ranks that are running
    limit, heard, told = max(job.settings.hang_seconds, SECONDS_TO_START), time.monotonic(), False
    moved, counted, failed = 0, heard, math.inf
    endings: list[_Ending] = []
    while beats and time.monotonic() < failed + SECONDS_FOR_OTHER_FAILURES:
        if stop.is_set() and not told:
            told = True
            crew.ask_to_stop()
        for message in crew.listen():
            heard = time.monotonic()
            if message.kind == "say":
                say(message.text)
            elif message.kind == "step":
                limit = job.settings.hang_seconds
            elif message.kind == "beat":
                beats[message.rank] += 1
            else:
                del beats[message.rank]
                endings.append(_ending(message))
                failed = min(failed, heard if endings[-1].cause else math.inf)
        if time.monotonic() > counted + POLL_SECONDS:
            # Whole mebibytes, so that a tracker's chatter hides no hang.
            before, moved, counted = moved, crew.bytes_moved() >> 20, time.monotonic()
            if moved > before:  # a large checkpoint on a slow disk is silent too
                heard = counted
        if beats and failed == math.inf and time.monotonic() > heard + limit:
            slowest = min(beats, key=beats.__getitem__)
            suspect = f", with rank {slowest} behind" if beats[slowest] < max(beats.values()) else ""
            return _Ending("crashed", f"the ranks hung for {limit:g} seconds (hang_seconds){suspect}")
    # A rank that lost its peer complains too, so prefer the one that knows why.
    return min(endings, key=lambda ending: (not ending.cause, ending.kind != "refused", bool(ending.details)))


def _ending(message: Message) -> _Ending:
    rank, kind, text = message
    if kind == "died":
        return _Ending("crashed", f"rank {rank} {text}")
    if kind == "crashed":
        summary, _, details = text.partition("\n")
        return _Ending(kind, f"rank {rank} failed ({summary})", details)
    return _Ending(kind, text)
