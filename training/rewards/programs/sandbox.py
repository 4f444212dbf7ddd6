"""Run Python in bubblewrap, where it sees the system's libraries and nothing of the user's."""

import marshal
import os
import platform
import re
import secrets
import selectors
import shutil
import signal
import subprocess
import sys
import sysconfig
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

from core.errors import UsageError
from training.rewards.programs.system_calls import MACHINES, seccomp_filter

DISK_BYTES = 16 << 20
OUTPUT_BYTES = 1 << 20
OPEN_FILES = 64
# The limit is on CPU time, which a busy machine does not use up. The clock only ends a program that waits.
CLOCK_FACTOR, START_SECONDS = 3, 10
PASSED, NOT_STARTED = "passed", "sandbox_failed"
_SYSTEM_LIBRARIES = ("/usr/lib", "/usr/lib64", "/lib", "/lib64")
_SIGNALS: dict[int, str] = {signal.SIGSYS: "program_forked", signal.SIGKILL: "program_timed_out"}
_WAY_OUT = "or leave the tests out with --set rewards.code_weight=0."


@dataclass(frozen=True)
class Sandbox:
    seconds: int
    memory_mb: int

    def require(self) -> None:
        verdict, output = self._run([], "assert True")
        if verdict != PASSED:
            said = output.decode(errors="replace").strip()[-300:] or verdict
            raise UsageError(
                f"a model's code runs only in a sandbox, and bubblewrap cannot make one here: {said!a}. "
                f"Install a recent bubblewrap and allow it user namespaces, {_WAY_OUT}"
            )

    def verdict(self, sources: list[str], tests: str) -> str:
        """PASSED if the sources and then the tests run to their end, or else a name for what happened."""
        return self._run(sources, tests)[0]

    def _run(self, sources: list[str], tests: str) -> tuple[str, bytes]:
        bwrap, token = _bubblewrap(), secrets.token_hex(16)  # so that a program cannot print its own verdict
        limits = {
            "RLIMIT_CPU": self.seconds,
            "RLIMIT_AS": self.memory_mb << 20,
            "RLIMIT_FSIZE": DISK_BYTES,
            "RLIMIT_NOFILE": OPEN_FILES,
            "RLIMIT_CORE": 1,  # unlike 0, this also keeps a dump from the system's crash handler
        }
        with tempfile.TemporaryFile() as job, tempfile.TemporaryFile() as calls:
            job.write(marshal.dumps((token, limits, sources, tests)))
            calls.write(seccomp_filter(platform.machine()))
            job.seek(0)
            calls.seek(0)
            with subprocess.Popen(
                [bwrap, "--seccomp", str(calls.fileno()), *_arguments()],
                stdin=job,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                pass_fds=[calls.fileno()],
                env={},
                start_new_session=True,  # without the user's terminal
            ) as process:
                try:
                    output, cut = _output_of(process, CLOCK_FACTOR * self.seconds + START_SECONDS)
                finally:
                    if process.returncode is None:
                        os.killpg(process.pid, signal.SIGKILL)
        if b"started\n" not in output:
            return NOT_STARTED, output
        if not cut and (said := re.search(rf"{token} (\w+)\n".encode(), output)):
            return said[1].decode(), output
        ended = "program_crashed" if process.returncode > 128 else "program_exited"
        return cut or _SIGNALS.get(process.returncode - 128, ended), output


def _output_of(process: subprocess.Popen[bytes], seconds: float) -> tuple[bytes, str | None]:
    """All that it prints until it ends, or the limit that it has passed."""
    assert process.stdout
    output, deadline = bytearray(), time.monotonic() + seconds
    with selectors.DefaultSelector() as selector:
        selector.register(process.stdout, selectors.EVENT_READ)
        while (left := deadline - time.monotonic()) > 0 and selector.select(left):
            if not (piece := os.read(process.stdout.fileno(), 1 << 16)):
                process.wait()  # bubblewrap holds the pipe too, so it has ended
                return bytes(output), None
            output += piece
            if len(output) > OUTPUT_BYTES:
                return bytes(output), "program_printed_too_much"
    return bytes(output), "program_timed_out"


def _bubblewrap() -> str:
    if sys.platform != "linux" or platform.machine() not in MACHINES:
        raise UsageError(
            "a model's code runs only in a sandbox, which needs Linux on x86-64 or ARM64. "
            f"Train there, {_WAY_OUT}"
        )
    if not (found := shutil.which("bwrap")):
        raise UsageError(
            "a model's code runs only in a sandbox, and `bwrap` is not on PATH. "
            f"Install bubblewrap (such as with `apt install bubblewrap`), {_WAY_OUT}"
        )
    return found


def _arguments() -> list[str]:
    """The interpreter is the one behind any virtual environment, shown under /python."""
    standard = Path(sysconfig.get_path("stdlib")).resolve()
    libraries = f"/python/{standard.parent.name}"
    shown = {name: Path(name).resolve() for name in _SYSTEM_LIBRARIES if Path(name).is_dir()}
    shown[libraries] = standard.parent
    private = [Path.cwd(), Path(os.path.expanduser("~")), Path(sys.prefix), standard / "site-packages"]  # noqa: PTH111
    hidden = {folder.resolve() for folder in private if folder.is_dir()}
    arguments = ["--unshare-all", "--unshare-user", "--die-with-parent", "--cap-drop", "ALL"]
    arguments += ["--uid", "65534", "--gid", "65534", "--hostname", "sandbox"]
    arguments += ["--as-pid-1"]  # bubblewrap's own would outlive it, and stay a zombie in a container
    arguments += ["--size", str(DISK_BYTES), "--tmpfs", "/tmp", "--chdir", "/tmp"]
    for inside, outside in shown.items():
        arguments += ["--ro-bind", str(outside), inside]
        within = {
            folder for folder in hidden if outside in folder.parents and not standard.is_relative_to(folder)
        }
        for folder in sorted(folder for folder in within if within.isdisjoint(folder.parents)):
            cover = str(inside / folder.relative_to(outside))
            arguments += ["--tmpfs", cover, "--remount-ro", cover]
    arguments += ["--ro-bind", os.path.realpath(sys._base_executable), "/python/bin/python"]  # type: ignore[attr-defined]
    arguments += ["--remount-ro", "/"]
    variables = {"PYTHONHOME": "/python", "LD_LIBRARY_PATH": libraries, "PYTHONHASHSEED": "0"}
    for name, value in variables.items():
        arguments += ["--setenv", name, value]
    script = Path(__file__).with_name("inside.py").read_text(encoding="utf-8")
    return [*arguments, "/python/bin/python", "-SsB", "-Xutf8", "-c", script]
