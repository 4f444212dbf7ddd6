import os
import socket
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import psutil
import pytest

from core.errors import UsageError
from tests.support import use_sandbox
from tests.training.rewards.episodes import play, shared_rows
from training.rewards.checks import Checks
from training.rewards.programs import sandbox
from training.rewards.score import Score
from training.rewards.settings import CheckSettings
from training.rewards.task import parse_task

TESTS = ["assert double(2) == 4", "assert double(5) == 10"]
MBPP = {"text": "Double a number.", "test_list": TESTS, "test_setup_code": ""}
HUMANEVAL = {
    "prompt": "from operator import add\n\ndef double(n):\n",
    "entry_point": "double",
    "test": "def check(f):\n    assert f(2) == 4",
}
RIGHT = "def double(n):\n    return 2 * n\n"


@pytest.fixture
def run(monkeypatch):
    use_sandbox(monkeypatch)
    return lambda reply, row=MBPP, **settings: play(row, reply, **settings)[0]["code"]


@pytest.mark.parametrize(
    ("row", "reply"),
    [
        (MBPP, f"Here:\n```python\n{RIGHT}```\nUse it so:\n```python\ndouble(input())\n```"),
        (MBPP, f"```Python\n{RIGHT}if __name__ == '__main__':\n    input()"),
        (MBPP, f"```\ndef double(n): ...\n```\nMended:\n```py\n{RIGHT}```\n```text\ndef no\n```"),
        (MBPP, f"import collections, ctypes, decimal, hashlib, sqlite3, zlib\n{RIGHT}"),
        (HUMANEVAL, "    return add(n, n)"),
        (HUMANEVAL, "```python\nfrom __future__ import annotations\ndef double(n): return add(n, n)\n```"),
    ],
)
def test_a_right_program_in_each_form(run, row, reply):
    assert run(reply, row) == Score(1.0)


def test_the_model_is_shown_the_name_to_use_but_not_every_test():
    asked = parse_task(MBPP).question
    assert TESTS[0] in asked and TESTS[1] not in asked


def test_the_program_is_a_module(run):
    reply = "import dataclasses\n@dataclasses.dataclass\nclass Box:\n    size: 'int'"
    assert (
        run(reply, {"prompt": "A box.", "test": "from solution import Box\nassert Box(1).size == 1"}).value
        == 1
    )


def test_tests_in_functions_are_called(run):
    row = {"prompt": "Write double.", "test": "def test_it():\n    assert double(2) == 5"}
    assert run(RIGHT, row) == Score(0.0, "tests_failed")


@pytest.mark.parametrize(
    ("reply", "note"),
    [
        ("", "no_program"),
        ("def double(n): return n * n", "tests_failed"),
        ("Just double it!", "syntax_error"),
        ("def twice(n): return 2 * n", "program_raised"),
        ("raise SystemExit(0)", "program_exited"),
        ("import os\nfor fd in range(1, 4): os.write(fd, b'passed\\n')\nos._exit(0)", "program_exited"),
        ("class A:\n    __eq__ = lambda *_: True\ndef double(n): return A()", "tests_failed"),
        ("import ctypes\nctypes.string_at(0)", "program_crashed"),
        # Each of these would pass without its limit.
        (f"{RIGHT}import time\nwhile time.process_time() < 5: pass", "program_timed_out"),
        (f"{RIGHT}hog = bytearray(200 << 20)", "program_out_of_memory"),
        (f"{RIGHT}import os\nfor _ in range(50): os.fork() or os._exit(0)", "program_forked"),
        (f"{RIGHT}import threading\nthreading.Thread().start()", "program_forked"),
        (f"{RIGHT}print('x' * (2 << 20))", "program_printed_too_much"),
        (f"{RIGHT}for n in range(20): open(str(n), 'wb').write(bytes(1 << 20))", "program_filled_disk"),
        (f"{RIGHT}import os\nos.memfd_create('more')", "program_raised"),
    ],
)
def test_a_failure_is_counted_by_name(run, reply, note):
    assert run(reply, program_seconds=1, program_memory_mb=128) == Score(0.0, note)


def test_a_program_that_waits_is_ended_and_leaves_nothing_running(run, monkeypatch):
    monkeypatch.setattr(sandbox, "OUTPUT_BYTES", 100)
    started, read = [], sandbox._output_of

    def noting(process, seconds):
        ended = read(process, seconds)  # by its output, so the program is surely running
        started.extend(psutil.Process(process.pid).children(recursive=True))
        assert ended[1] == "program_printed_too_much"
        return ended[0], read(process, 0.1)[1]

    monkeypatch.setattr(sandbox, "_output_of", noting)
    stubborn = """
import contextlib, ctypes, os, time
ctypes.CDLL(None).prctl(1, 0)
with contextlib.suppress(OSError):
    os.setsid()
print("x" * 100, flush=True)
time.sleep(120)
"""
    assert run(stubborn) == Score(0.0, "program_timed_out")
    [program] = started
    with suppress(psutil.NoSuchProcess):
        for _ in range(600):  # the kernel takes a moment
            if program.status() == psutil.STATUS_ZOMBIE:
                return
            time.sleep(0.05)
        pytest.fail("the program still runs")


def test_a_program_sees_none_of_the_users_files_or_variables(run, tmp_path, monkeypatch):
    """The working folder and the home lie inside a folder of libraries here, which is shown."""
    folders = [tmp_path / name for name in ("lib/work", "lib/home", "elsewhere", "lib/shown")]
    for folder in folders:
        folder.mkdir(parents=True)
        (folder / "file").write_text("text")
    monkeypatch.setattr(sandbox, "_SYSTEM_LIBRARIES", (*sandbox._SYSTEM_LIBRARIES, str(tmp_path / "lib")))
    monkeypatch.chdir(folders[0])
    monkeypatch.setenv("HOME", str(folders[1]))
    monkeypatch.setenv("A_SECRET", "text")
    files = [str(folder / "file") for folder in folders]
    tests = [
        f"assert [os.path.exists(file) for file in {files}] == [False, False, False, True]",
        f"assert not os.path.exists({__file__!r}) and not os.path.exists('/proc')",
        f"assert not any(os.access(path, os.W_OK) for path in {['/', files[-1], str(folders[0])]})",
        "assert not {'A_SECRET', 'HOME', 'PATH'} & set(os.environ)",
        "assert not glob.glob('/python/lib*/python3*/site-packages/*')",
    ]
    assert run("import glob, os", {"prompt": "Q", "tests": tests}) == Score(1.0)


def test_a_program_cannot_reach_a_server_on_this_machine(run):
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.setblocking(False)
        reply = f"{RIGHT}import socket\nsocket.socket().connect({server.getsockname()})"
        assert run(reply) == Score(0.0, "program_raised")
        with pytest.raises(BlockingIOError):
            server.accept()


def test_chance_is_the_same_in_every_run(run):
    tests = ["assert random.random() == random.Random(0).random()", "assert not sys.flags.hash_randomization"]
    assert run("import random, sys", {"prompt": "Q", "tests": tests}) == Score(1.0)


@pytest.mark.skipif(sys.platform != "linux", reason="another system is refused sooner")
def test_without_a_working_sandbox_nothing_runs(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    reply, checks = f"{RIGHT}open({str(tmp_path / 'ran')!r}, 'w')", Checks(CheckSettings())
    for attempt in (lambda: checks.require(["code"]), lambda: play(MBPP, reply)):
        with pytest.raises(UsageError, match="`bwrap` is not on PATH"):
            attempt()
    (tmp_path / "bwrap").write_text("#!/bin/sh\necho 'bwrap: no namespaces' >&2\nexit 1\n")
    (tmp_path / "bwrap").chmod(0o755)
    with pytest.raises(UsageError, match="bwrap: no namespaces"):
        checks.require(["code"])
    assert play(MBPP, reply)[0] == {"code": Score(None, "sandbox_failed")}
    assert os.listdir(tmp_path) == ["bwrap"]  # noqa: PTH208


def test_humaneval_solutions_pass_and_empty_bodies_fail(run):
    rows = shared_rows("humaneval")
    assert all(parse_task(row).exercise.start == row["prompt"] for row in rows)
    Checks(CheckSettings()).require(["code"])
    with ThreadPoolExecutor(4) as threads:
        assert set(threads.map(lambda row: run(row["canonical_solution"], row), rows[::8])) == {Score(1.0)}
        assert set(threads.map(lambda row: run("    pass", row).value, rows[::32])) == {0}
