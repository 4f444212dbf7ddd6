"""The command line and its exit codes. Commands import what they need as they run, so --help is quick."""

import argparse
import io
import os
import signal
import sys
from collections.abc import Sequence

from core.collector import collect_rarely
from core.console import say
from core.errors import CrawlmillError, RunError
from core.extras import require
from crawlmill import __version__
from crawlmill.commands.curation import (
    contamination_command,
    export_command,
    report_commands,
    run_commands,
    sample_data_command,
    service_command,
    takedown_command,
)
from crawlmill.commands.models import (
    ablate_command,
    model_commands,
    rejection_commands,
    scaling_command,
    train_command,
    tune_command,
)
from crawlmill.commands.parsers import commands_of
from crawlmill.commands.tools import classifier_command, tokenizer_command
from crawlmill.interrupts import plain_interrupts

INTERRUPTED = 128 + signal.SIGINT
IN_ONE_NATIVE_CALL = ("tokenizer", "classifier")  # a handler for SIGTERM would run only when that ends


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="crawlmill", description="Curate web crawls, and train models on them.", allow_abbrev=False
    )
    parser.add_argument("--version", action="version", version=f"crawlmill {__version__}")
    command = commands_of(parser, "command", "COMMAND")
    run_commands.add_commands(command)
    report_commands.add_commands(command)
    sample_data_command.add_commands(command)
    export_command.add_commands(command)
    tokenizer_command.add_commands(command)
    takedown_command.add_commands(command)
    contamination_command.add_commands(command)
    service_command.add_commands(command)
    train_command.add_commands(command)
    rejection_commands.add_commands(command)
    tune_command.add_commands(command)
    model_commands.add_commands(command)
    scaling_command.add_commands(command)
    ablate_command.add_commands(command)
    classifier_command.add_commands(command)
    return parser


def main(arguments: Sequence[str] | None = None) -> int:
    try:
        return _run(build_parser().parse_args(arguments))
    except KeyboardInterrupt:
        say("crawlmill: interrupted. Finished work is kept: repeat the command to resume.")
        return INTERRUPTED


def _run(options: argparse.Namespace) -> int:
    collect_rarely()
    if isinstance(sys.stdout, io.TextIOWrapper):  # a model or a page may use any script, and a locale may not
        sys.stdout.reconfigure(errors="backslashreplace")
    signals = [signal.SIGINT] if options.command in IN_ONE_NATIVE_CALL else [signal.SIGINT, signal.SIGTERM]
    try:
        with plain_interrupts(*signals):
            if "extra" in options:
                require(options.extra, f"crawlmill {options.command}")
            options.action(options)
            sys.stdout.flush()
    except BrokenPipeError:  # as under `| head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return RunError.exit_code
    except Exception as error:
        if not (told := _for_the_user(error, getattr(options, "out", None))):
            raise
        say(f"crawlmill: {told}")
        return getattr(told, "exit_code", RunError.exit_code)
    return 0


def _for_the_user(error: Exception, out: str | None) -> Exception | None:
    """None for a bug, which keeps its traceback."""
    from core.full_disk import full_disk_error
    from core.object_store import FAILURES

    full = full_disk_error(error, out and f"{out} or in TMPDIR")
    return full or (error if isinstance(error, (CrawlmillError, *FAILURES)) else None)
