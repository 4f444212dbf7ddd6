"""Start a run's ranks on this machine, and start them again when one dies or hangs.

torchrun does the like, but it listens on every interface, and misses a lone rank that hangs.
"""

import multiprocessing
import os
import signal
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from multiprocessing import forkserver
from multiprocessing.connection import Connection, wait
from multiprocessing.context import ForkServerContext
from multiprocessing.process import BaseProcess
from typing import Any, cast
from unittest import mock

import psutil

from core.errors import RunError
from core.training_folder import EVENTS_FILE
from training.accounts.journal import Journal
from training.accounts.record import TrainingRecord
from training.launch.folder import claimed
from training.launch.job import SECONDS_TO_START, Job
from training.launch.signals import stop_on_signals
from training.loop.state import whole_checkpoints

SECONDS_TO_EXIT = 10
POLL_SECONDS = 0.2
LOOPBACK = "lo0" if sys.platform == "darwin" else "lo"
HUGE_PAGES = {"THP_MEM_ALLOC_ENABLE": "1"}  # with small ones, page faults take much of a CPU's step


@dataclass(frozen=True)
class _Ending:
    kind: str  # finished, stopped, refused or crashed
    cause: str = ""
    details: str = ""


@dataclass
class _Rank:
    number: int
    process: BaseProcess
    beats: int = 0


def supervise(job: Job, say: Callable[[str], None], stop: threading.Event | None = None) -> TrainingRecord:
    """On `stop`, SIGTERM or Ctrl-C the ranks write a checkpoint, and KeyboardInterrupt is raised."""
    stop, journal = stop or threading.Event(), Journal(job.out)
    restarts, saved = 0, -1
    with claimed(job), stop_on_signals(stop, second_ctrl_c_interrupts=True):
        while not (record := job.finished_record()):
            journal.begin_attempt(job.ranks, job.devices)
            ending = _attempt(job, say, stop)
            if ending.kind == "finished" or job.finished_record():
                continue
            if ending.kind == "refused":
                journal.event("failed", cause=ending.cause)
                raise RunError(ending.cause)
            if ending.kind == "stopped" or stop.is_set():
                journal.event("stopped")
                raise KeyboardInterrupt
            journal.event("interrupted", cause=ending.cause, details=ending.details)
            newest = max((state.step for state in whole_checkpoints(job.out)), default=0)
            restarts, saved = (1 if newest > saved else restarts + 1), newest
            if restarts > job.settings.max_restarts:
                raise RunError(
                    f"{ending.cause}, and max_restarts ({job.settings.max_restarts}) is used up. "
                    f"{job.out / EVENTS_FILE} has the details. Repeat the command to resume."
                )
            say(f"Restarting: {ending.cause}.")
    return record


def fork_server() -> ForkServerContext:
    """It imports torch once and forks the ranks, so that a restart takes a moment and not many seconds."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["training.launch.rank", "torch._dynamo"])
    safe_path = {"PYTHONSAFEPATH": "1"}  # or a user's own training.py would be imported
    with mock.patch.dict(os.environ, HUGE_PAGES | dict(os.environ) | safe_path):
        forkserver.ensure_running()
    return context


def _attempt(job: Job, say: Callable[[str], None], stop: threading.Event) -> _Ending:
    context = fork_server()
    ranks: dict[Connection, _Rank] = {}
    with tempfile.TemporaryDirectory(prefix="crawlmill-") as folder:
        try:
            for number in range(job.ranks):
                ours, theirs = context.Pipe(duplex=False)
                arguments = (job, rank_environment(number, job.ranks), f"file://{folder}/rendezvous", theirs)
                process = context.Process(target=_run_rank, args=arguments, name=f"rank {number}")
                process.start()
                theirs.close()
                ranks[ours] = _Rank(number, process)
            ending = _watch(dict(ranks), job.settings.hang_seconds, say, stop)
            for rank in ranks.values() if ending.kind in ("finished", "stopped") else ():
                rank.process.join(SECONDS_TO_EXIT)
            return ending
        finally:
            for pipe, rank in ranks.items():
                rank.process.kill()
                rank.process.join()
                pipe.close()


def _run_rank(*arguments: Any) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the supervisor's to pass on
    from training.launch.rank import train_supervised

    train_supervised(*arguments)


def rank_environment(rank: int, ranks: int) -> dict[str, str]:
    place = {"RANK": str(rank), "LOCAL_RANK": str(rank), "WORLD_SIZE": str(ranks)}
    interfaces = {"GLOO_SOCKET_IFNAME": LOOPBACK, "NCCL_SOCKET_IFNAME": LOOPBACK}
    return interfaces | HUGE_PAGES | dict(os.environ) | place


def _watch(
    running: dict[Connection, _Rank], hang_seconds: float, say: Callable[[str], None], stop: threading.Event
) -> _Ending:
    """Until every rank has ended well, or one has not."""
    limit, heard, told = max(hang_seconds, SECONDS_TO_START), time.monotonic(), False
    moved, counted = 0, heard
    while True:
        if stop.is_set() and not told:
            told = True
            for rank in running.values():
                rank.process.terminate()
        endings = []
        for pipe in cast(list[Connection], wait(list(running), POLL_SECONDS)):
            rank, heard = running[pipe], time.monotonic()
            kind, text = _receive(pipe, rank)
            rank.beats += kind == "beat"
            if kind == "say":
                say(text)
            elif kind == "step":
                limit = hang_seconds
            elif kind in ("finished", "stopped"):
                del running[pipe]
                if not running:
                    return _Ending(kind)
            elif kind != "beat":
                endings.append(_failure(rank, kind, text))
        if endings:  # a rank that lost its peer complains too, so prefer the one that knows why
            return min(endings, key=lambda ending: (ending.kind != "refused", bool(ending.details)))
        if time.monotonic() > counted + POLL_SECONDS:
            before, moved, counted = moved, _mebibytes_moved(running), time.monotonic()
            if moved > before:  # a large checkpoint on a slow disk is silent too
                heard = counted
        if time.monotonic() > heard + limit:
            slowest = min(running.values(), key=lambda rank: rank.beats)
            behind = slowest.beats < max(rank.beats for rank in running.values())
            suspect = f", with rank {slowest.number} behind" if behind else ""
            return _Ending("crashed", f"the ranks hung for {limit:g} seconds (hang_seconds){suspect}")


def _mebibytes_moved(running: dict[Connection, _Rank]) -> int:
    """Read and written. Whole ones, so that a tracker's chatter hides no hang. Only Linux tells."""
    total = 0
    for rank in running.values():
        with suppress(psutil.Error, AttributeError):
            counters = psutil.Process(rank.process.pid).io_counters()
            total += counters.read_chars + counters.write_chars
    return total >> 20


def _receive(pipe: Connection, rank: _Rank) -> tuple[str, str]:
    try:
        return pipe.recv()
    except (EOFError, OSError):
        rank.process.join(SECONDS_TO_EXIT)
        code = rank.process.exitcode or 0
        return (
            "died",
            f"was ended by {signal.Signals(-code).name}" if code < 0 else f"exited with code {code}",
        )


def _failure(rank: _Rank, kind: str, text: str) -> _Ending:
    if kind == "refused":
        return _Ending(kind, text)
    if kind == "died":
        return _Ending("crashed", f"rank {rank.number} {text}")
    summary, _, details = text.partition("\n")
    return _Ending(kind, f"rank {rank.number} failed ({summary})", details)
