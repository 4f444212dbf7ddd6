"""The processes of a run's ranks on one machine. No torch here, so that their parent stays small."""

import multiprocessing
import os
import pickle
import signal
import socket
import sys
import tempfile
import threading
import time
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from multiprocessing import forkserver
from multiprocessing.connection import Connection, wait
from multiprocessing.context import ForkServerContext
from multiprocessing.process import BaseProcess
from typing import Any, NamedTuple, Protocol, cast
from unittest import mock

import psutil

from core.signals import handled_by

SECONDS_TO_EXIT = 10
POLL_SECONDS = 0.2
LOOPBACK = "lo0" if sys.platform == "darwin" else "lo"
HUGE_PAGES = {"THP_MEM_ALLOC_ENABLE": "1"}  # with small ones, page faults take much of a CPU's step
LAST_WORDS = ("finished", "stopped", "refused", "crashed", "died")


class Message(NamedTuple):
    rank: int
    kind: str  # say, step, beat, or one of LAST_WORDS
    text: str


class NodeLost(Exception):
    """The attempt cannot go on. `Crew.end` names the machine."""


class Crew(Protocol):
    """All ranks of a run, wherever they are. Between `prepare` and `end`, a call may raise NodeLost."""

    def prepare(self) -> None:
        """Wait until there is a place for every rank."""

    def start(self, pickled_job: bytes) -> None: ...

    def listen(self) -> list[Message]:
        """Waits for about POLL_SECONDS at most."""

    def bytes_moved(self) -> int:
        """Read and written by the ranks so far."""

    def ask_to_stop(self) -> None: ...

    def end(self, gently: bool) -> list[str]:
        """Leave no rank, and name the machines that were lost. `gently` gives the ranks time to exit."""


@dataclass(frozen=True)
class Meeting:
    """Where ranks on several machines find each other. The first rank holds the listening socket."""

    host: str
    port: int
    listener: socket.socket | None = None


class LocalCrew:
    """The ranks `numbers` of `size`. With an `address` they are reached there, and else on loopback alone."""

    def __init__(self, numbers: range, size: int, address: str | None = None) -> None:
        self.numbers, self.size, self.address = numbers, size, address
        self._processes: dict[int, BaseProcess] = {}
        self._pipes: dict[Connection, int] = {}
        self._listener: socket.socket | None = None
        self._held = ExitStack()

    def prepare(self) -> None:
        fork_server()

    def host_meeting(self) -> Meeting:
        """On a free port of this one address, where torch would listen on every interface."""
        assert self.address
        family = socket.AF_INET6 if ":" in self.address else socket.AF_INET
        listener = socket.create_server((self.address, 0), family=family, backlog=socket.SOMAXCONN)
        self._listener = self._held.enter_context(listener)
        return Meeting(self.address, listener.getsockname()[1])

    def start(self, pickled_job: bytes, meeting: Meeting | None = None) -> None:
        context = fork_server()
        folder = self._held.enter_context(tempfile.TemporaryDirectory(prefix="crawlmill-"))
        interface = _interface_of(self.address) if self.address else LOOPBACK
        for local, number in enumerate(self.numbers):
            own = meeting and replace(meeting, listener=None if number else self._listener)
            environment = rank_environment(number, self.size, interface) | {"LOCAL_RANK": str(local)}
            ours, theirs = context.Pipe(duplex=False)
            self._pipes[self._held.enter_context(ours)] = number
            arguments = (pickled_job, environment, own or f"file://{folder}/rendezvous", theirs)
            process = context.Process(target=_run_rank, args=arguments, name=f"rank {number}")
            with theirs:
                process.start()
            self._processes[number] = process

    def listen(self) -> list[Message]:
        return [self._receive(pipe) for pipe in cast(list[Connection], wait(self._pipes, POLL_SECONDS))]

    def bytes_moved(self) -> int:
        """Only Linux tells."""
        total = 0
        for process in self._processes.values():
            with suppress(psutil.Error, AttributeError):
                counters = psutil.Process(process.pid).io_counters()
                total += counters.read_chars + counters.write_chars
        return total

    def ask_to_stop(self) -> None:
        for process in self._processes.values():
            process.terminate()

    def end(self, gently: bool) -> list[str]:
        processes, self._processes, self._pipes = self._processes.values(), {}, {}
        deadline = time.monotonic() + SECONDS_TO_EXIT * gently
        try:
            for process in processes:
                process.join(max(0, deadline - time.monotonic()))
        finally:
            for process in processes:
                process.kill()
                process.join()
            self._held.close()
        return []

    def _receive(self, pipe: Connection) -> Message:
        number = self._pipes[pipe]
        try:
            message = Message(number, *pipe.recv())
        except (EOFError, OSError):
            self._processes[number].join(SECONDS_TO_EXIT)
            code = self._processes[number].exitcode or 0
            how = f"was ended by {signal.Signals(-code).name}" if code < 0 else f"exited with code {code}"
            message = Message(number, "died", how)
        if message.kind in LAST_WORDS:
            del self._pipes[pipe]
        return message


def fork_server() -> ForkServerContext:
    """It imports torch once and forks the ranks, so that a restart takes a moment and not many seconds."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["training.launch.preload"])
    safe_path = {"PYTHONSAFEPATH": "1"}  # or a user's own training.py would be imported
    with (
        mock.patch.dict(os.environ, HUGE_PAGES | dict(os.environ) | safe_path),
        handled_by(signal.SIG_IGN, signal.SIGINT),  # which it inherits: Ctrl-C would break off its imports
    ):
        forkserver.ensure_running()
    return context


def wait_for_fork_server() -> None:
    """It answers only when its imports are done."""
    (idle := fork_server().Process()).start()
    idle.join()


def begin_child(environment: dict[str, str]) -> None:
    """In a process of the fork server, whose environment is that of an earlier moment."""
    os.environ.clear()
    os.environ.update(environment)
    threading.Thread(target=_end_with_parent, daemon=True).start()


def _end_with_parent() -> None:
    """However it ends, `kill -9` included."""
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def rank_environment(rank: int, ranks: int, interface: str | None = LOOPBACK) -> dict[str, str]:
    """The user's own choice of interface stands."""
    place = {"RANK": str(rank), "LOCAL_RANK": str(rank), "WORLD_SIZE": str(ranks)}
    interfaces = {"GLOO_SOCKET_IFNAME": interface, "NCCL_SOCKET_IFNAME": interface} if interface else {}
    return interfaces | HUGE_PAGES | dict(os.environ) | place


def _interface_of(address: str) -> str | None:
    """gloo would go by the host's name, which often resolves to loopback."""
    interfaces = psutil.net_if_addrs().items()
    return next((name for name, held in interfaces if any(each.address == address for each in held)), None)


def _run_rank(pickled_job: bytes, *arguments: Any) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the supervisor's to pass on
    from training.launch.rank import train_supervised

    train_supervised(pickle.loads(pickled_job), *arguments)
