"""The command line: its flags and exit codes. Commands import what they need, so --help is quick."""

import argparse
import io
import os
import signal
import sys
from collections.abc import Callable, Sequence

from core.errors import CrawlmillError, RunError
from core.extras import require
from core.object_store import FAILURES
from crawlmill.commands.curation import (
    contamination_command,
    export_command,
    service_command,
    takedown_command,
)
from crawlmill.commands.models import (
    ablate_command,
    model_commands,
    scaling_command,
    train_command,
    tune_command,
)
from crawlmill.commands.tools import classifier_command, tokenizer_command

INTERRUPTED = 128 + signal.SIGINT
REPORTED: tuple[type[Exception], ...] = (CrawlmillError, *FAILURES)  # without a traceback


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="crawlmill", description="Curate web crawls, and train models on them.", allow_abbrev=False
    )
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, summary: str) -> argparse.ArgumentParser:
        return commands.add_parser(name, help=summary, description=summary, allow_abbrev=False)

    run = command("run", "curate inputs into a run folder; repeat the command to resume")
    run.add_argument(
        "inputs",
        nargs="+",
        metavar="INPUT",
        help="a snapshot id, 'latest', or files, folders, globs or URLs of WARC, WET, JSONL or Parquet",
    )
    run.add_argument("--out", required=True, metavar="DIR", help="the run folder")
    run.add_argument(
        "--recipe",
        default="llama3",
        help="llama3 (the default), fineweb, gpt3, dclm, indic, unfiltered or a file",
    )
    run.add_argument("--set", action="append", default=[], metavar="STAGE.KEY=VALUE", help="change a setting")
    run.add_argument(
        "--only", action="append", metavar="STAGE,...", help="run only these of the recipe's stages"
    )
    run.add_argument(
        "--skip", action="append", default=[], metavar="STAGE,...", help="leave these stages out"
    )
    run.add_argument("--workers", type=int, metavar="N", help="tasks at a time (default: every core)")
    run.add_argument("--limit", type=int, metavar="FILES", help="read only the first files")
    run.add_argument("--mirror", metavar="URL", help="a folder or URL laid out like Common Crawl")
    run.add_argument(
        "--offline", action="store_true", help="fetch nothing: use bundled models, train a tokenizer"
    )
    run.add_argument(
        "--dry-run", action="store_true", help="say what would run and cost, from a sample, and stop"
    )
    run.add_argument("--max-failed-files", type=int, default=0, metavar="N", help="go on without N bad files")
    run.add_argument(
        "--index", metavar="DIR", help="drop what this dedup index holds, and add what the run keeps"
    )
    run.add_argument(
        "--against", action="append", default=[], metavar="DIR", help="also drop what this index holds"
    )
    run.add_argument("--train", metavar="PRESET", help="then pretrain a model, as `train pretrain` does")
    run.add_argument("--sft", metavar="FILE", help="then fine-tune it on these chats")
    run.add_argument("--dpo", metavar="FILE", help="then align it with these preference pairs")
    run.add_argument("--ranks", type=int, metavar="N", help="training processes (default: every GPU, or 1)")
    run.add_argument("--train-out", metavar="DIR", help="a local folder for the models (default: --out)")
    run.add_argument("--yes", action="store_true", help="allow a run of over 100 GB, or of over 4 epochs")

    mix = command("mix", "build one training set from the documents of several runs")
    mix.add_argument("folders", nargs="+", metavar="DIR", help="finished runs; the first gives the settings")
    mix.add_argument("--out", required=True, metavar="DIR", help="the new run folder")
    mix.add_argument(
        "--set", action="append", default=[], metavar="STAGE.KEY=VALUE", help="of mix or tokenize"
    )
    mix.add_argument("--workers", type=int, metavar="N", help="tasks at a time (default: every core)")
    mix.add_argument("--offline", action="store_true", help="fetch no tokenizer")

    clean = command("clean", "delete finished runs' work files, which only a rerun would use")
    clean.add_argument("folders", nargs="+", metavar="DIR")

    report = command("report", "show a run's yield by stage")
    report.add_argument("folder", metavar="DIR")
    report.add_argument("--json", action="store_true", help="print report.json")
    report.add_argument("--html", metavar="FILE", help="write one self-contained page to share")

    dashboard = command("dashboard", "look at runs in a browser: yield, dropped pages, thresholds, training")
    dashboard.add_argument("folders", nargs="+", metavar="DIR", help="runs, or folders that hold runs")
    dashboard.add_argument(
        "--port", type=int, default=8787, metavar="N", help="default 8787; 0 takes a free one"
    )
    dashboard.add_argument(
        "--host",
        default="127.0.0.1",
        metavar="ADDRESS",
        help="beyond loopback, set CRAWLMILL_DASHBOARD_TOKEN",
    )
    dashboard.add_argument(
        "--allow-host", action="append", default=[], metavar="NAME", help="another name that it is reached by"
    )

    why = command("why", "say what became of a page, and why")
    why.add_argument("folder", metavar="DIR")
    why.add_argument("url", metavar="URL", help="or a document's id")

    extract = command("extract", "print the main text of an HTML file")
    extract.add_argument("file", metavar="FILE", help="'-' reads standard input")

    export_command.add_commands(command)
    tokenizer_command.add_commands(command)
    takedown_command.add_commands(command)
    contamination_command.add_commands(command)
    service_command.add_commands(command)
    train_command.add_commands(command)
    tune_command.add_commands(command)
    model_commands.add_commands(command)
    scaling_command.add_commands(command)
    ablate_command.add_commands(command)
    classifier_command.add_commands(command)
    return parser


def _handler(options: argparse.Namespace) -> Callable[[argparse.Namespace], None]:
    if "handler" in options:  # the commands on models
        require("train", f"crawlmill {options.command}")
        return options.handler
    if "action" in options:
        return options.action
    from crawlmill.commands.curation import run_commands

    return getattr(run_commands, options.command)


def main(arguments: Sequence[str] | None = None) -> int:
    options = build_parser().parse_args(arguments)
    if isinstance(sys.stdout, io.TextIOWrapper):  # a model or a page may use any script, and a locale may not
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        _handler(options)(options)
        sys.stdout.flush()
    except BrokenPipeError:  # as under `| head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return RunError.exit_code
    except REPORTED as error:
        print(f"crawlmill: {error}", file=sys.stderr)
        return getattr(error, "exit_code", RunError.exit_code)
    except KeyboardInterrupt:
        print("crawlmill: interrupted. Finished work is kept: repeat the command to resume.", file=sys.stderr)
        return INTERRUPTED
    return 0
