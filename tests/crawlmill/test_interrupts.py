"""Signals at awkward moments, and what the command line loads before it can heed them."""

import os
import signal
import subprocess
import sys
import threading

import pytest

from crawlmill.cli import main
from crawlmill.commands.curation import run_commands


def in_an_import():
    try:
        signal.raise_signal(signal.SIGINT)
    except KeyboardInterrupt:
        raise ImportError("initialization failed") from None  # as a native module reports it


def in_a_finalizer():
    class Struck:
        def __del__(self):
            signal.raise_signal(signal.SIGINT)

    Struck()
    threading.Event().wait(300)


def twice_at_once():
    try:
        signal.raise_signal(signal.SIGTERM)
    finally:
        signal.raise_signal(signal.SIGINT)
        print("tidied up")


@pytest.mark.parametrize("work", [in_an_import, in_a_finalizer, twice_at_once])
def test_a_signal_exits_with_130_wherever_it_strikes(work, monkeypatch, capsys):
    monkeypatch.setattr(run_commands, "clean", lambda _: work())
    assert main(["clean", os.curdir]) == 130
    printed = capsys.readouterr()
    assert printed.err.startswith("crawlmill: interrupted.") and printed.err.count("\n") == 1
    assert ("tidied up" in printed.out) == (work is twice_at_once)


def test_help_loads_no_library():
    script = (
        "import sys\nbefore = set(sys.modules)\nfrom crawlmill.cli import build_parser\n"
        "build_parser().format_help()\nprint(*sys.modules.keys() - before)"
    )
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
    packages = {name.partition(".")[0] for name in loaded.split()}
    assert packages - sys.stdlib_module_names == {"crawlmill", "core"}
    assert not packages & {"asyncio", "dataclasses", "logging", "multiprocessing", "ssl"}
