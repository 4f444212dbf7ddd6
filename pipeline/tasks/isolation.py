"""Keep a page that hangs or crashes native code from taking its task with it.

A worker first runs stages in its own process, under an alarm that kills it. The task's next try runs
them in a child process, whose death names the batch and then the page.
"""

import contextlib
import multiprocessing.connection
import signal
import subprocess
import sys
from collections.abc import Callable, Iterator
from typing import Any

import pyarrow as pa

from core.errors import RunError
from pipeline.stage import Reason

STAGE_CRASHED = Reason("stage_crashed", "the stage crashed on this document, twice")
STAGE_HUNG = Reason("stage_hung", "the stage was still busy with this document after read.hang_seconds")

Work = Callable[[pa.RecordBatch], Any]


class FatalRowError(Exception):
    """Some row of the batch ended the child process."""

    def __init__(self, detail: str, reason: Reason = STAGE_CRASHED) -> None:
        super().__init__(detail)
        self.reason = reason


class Guard:
    """Against no crash or hang, as in a test or a notebook."""

    def call(self, work: Work, batch: pa.RecordBatch) -> Any:
        try:
            return work(batch)
        except BaseException as error:
            if type(error).__name__ == "PanicException":  # Rust's: no `Exception`, and not to be imported
                raise RuntimeError(f"panic: {error}") from None
            raise

    def close(self) -> None:
        pass


class Alarmed(Guard):
    """For a worker, which Ray replaces."""

    def __init__(self, seconds: float) -> None:
        self.seconds = seconds

    def call(self, work: Work, batch: pa.RecordBatch) -> Any:
        with _alarm(self.seconds):
            return super().call(work, batch)


class Sandboxed(Guard):
    def __init__(self, seconds: float) -> None:
        self.seconds = seconds
        self._child: subprocess.Popen | None = None
        self._sent: list[Work] = []

    def call(self, work: Work, batch: pa.RecordBatch) -> Any:
        try:
            return self._call(work, batch)
        except FatalRowError as error:
            if len(batch) == 0:
                raise RunError(f"a stage cannot run at all: {error}") from None
            if len(batch) > 1 or error.reason is STAGE_HUNG:
                raise
        return self._call(work, batch)  # the child may have been killed for another task's memory

    def close(self) -> None:
        if self._child:
            self._child.kill()
            self._child.wait()
            self._pipe.close()
        self._child, self._sent = None, []

    def _call(self, work: Work, batch: pa.RecordBatch) -> Any:
        child = self._child or self._start()
        is_new = work not in self._sent
        self._sent += [work] * is_new
        try:
            self._pipe.send((work if is_new else self._sent.index(work), batch))
            result = self._pipe.recv()
        except (EOFError, OSError):
            code = child.wait()
            self.close()
            if code == -signal.SIGALRM:
                raise FatalRowError(f"no answer in {self.seconds:g} seconds", STAGE_HUNG) from None
            cause = signal.Signals(-code).name if code < 0 else f"exit status {code}"
            raise FatalRowError(cause) from None
        if isinstance(result, Exception):
            raise result
        return result

    def _start(self) -> subprocess.Popen:
        self._pipe, theirs = multiprocessing.connection.Pipe()
        # Not forked, as the worker has threads. -P keeps a user's own pipeline.py off the path.
        code = f"from {__name__} import serve; serve({theirs.fileno()}, {self.seconds})"
        with theirs:
            self._child = subprocess.Popen([sys.executable, "-P", "-c", code], pass_fds=[theirs.fileno()])
        return self._child


def serve(descriptor: int, seconds: float) -> None:
    """The child's life. It ends with the pipe, or else by its own alarm."""
    pa.set_cpu_count(1)
    pipe = multiprocessing.connection.Connection(descriptor)
    known: list[Work] = []
    with contextlib.suppress(EOFError):
        while True:
            work, batch = pipe.recv()
            known += [] if isinstance(work, int) else [work]
            try:
                result = Alarmed(seconds).call(known[work] if isinstance(work, int) else work, batch)
            except Exception as error:
                result = error
            pipe.send(result)


@contextlib.contextmanager
def _alarm(seconds: float) -> Iterator[None]:
    """SIGALRM has no handler, so it ends the process even inside native code."""
    signal.setitimer(signal.ITIMER_REAL, seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
