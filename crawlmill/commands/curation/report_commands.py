"""`crawlmill report`, `dashboard`, `why` and `extract`: the commands that only look."""

import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from core.console import say
from core.errors import UsageError

if TYPE_CHECKING:
    from core.formats.report import Report


def add_commands(command: Callable[[str, str], ArgumentParser]) -> None:
    parser = command("report", "show a run's yield by stage")
    parser.add_argument("folder", metavar="DIR", help="a finished run")
    parser.add_argument("--json", action="store_true", help="print report.json")
    parser.add_argument("--html", metavar="FILE", help="write one self-contained page to share")
    parser.set_defaults(action=report)

    parser = command("dashboard", "look at runs in a browser: yield, dropped pages, thresholds, training")
    parser.add_argument("folders", nargs="+", metavar="DIR", help="runs, or folders that hold runs")
    parser.add_argument(
        "--port", type=int, default=8787, metavar="N", help="default 8787; 0 takes a free one"
    )
    parser.add_argument(
        "--host",
        default="127.0.0.1",
        metavar="ADDRESS",
        help="default 127.0.0.1; any other needs a secret in CRAWLMILL_DASHBOARD_TOKEN",
    )
    parser.add_argument(
        "--allow-host", action="append", default=[], metavar="NAME", help="another name that it is reached by"
    )
    parser.set_defaults(action=dashboard)

    parser = command("why", "say what became of a page, and why")
    parser.add_argument("folder", metavar="DIR", help="a finished run")
    parser.add_argument("url", metavar="URL", help="the page's URL, or a document's id")
    parser.set_defaults(action=why)

    parser = command("extract", "print the main text of an HTML file")
    parser.add_argument("file", metavar="FILE", help="a saved page; '-' reads standard input")
    parser.set_defaults(action=extract)


def report(options: Namespace) -> None:
    from core import storage
    from core.formats.report import Report

    root = storage.locate(options.folder)
    stored = Report.load(root)
    if options.html is not None:
        from dashboard.shared_page import write_page

        say(f"Wrote {write_page(root, options.html)}.")
    if options.json:
        print(stored.to_json(), end="")
    elif options.html is None:
        show_report(stored)


def dashboard(options: Namespace) -> None:
    from dashboard.server import serve

    serve(options.folders, options.host, options.port, options.allow_host)


def why(options: Namespace) -> None:
    from core import storage
    from pipeline.ledger.explain import explain

    print("\n\n".join(explain(storage.locate(options.folder), options.url)))


def extract(options: Namespace) -> None:
    from crawlmill import api
    from pipeline.compiling import announced_compiling

    if (options.file != "-" and not Path(options.file).exists()) or Path(options.file).is_dir():
        raise UsageError(f"{options.file} is not a file. Give a saved HTML page, or '-' for standard input.")
    with announced_compiling():
        text = api.extract(
            sys.stdin.buffer.read() if options.file == "-" else Path(options.file).read_bytes()
        )
    if text:
        print(text)
    else:
        say("crawlmill: the page has no main text, or is past a limit of size or nesting.")


def show_report(stored: "Report") -> None:
    from crawlmill.commands.printing import print_table
    from pipeline.ledger import views

    for view in filter(None, (views.yield_table(stored), views.mix_table(stored))):
        print_table(view)
    print(*views.notes(stored), views.headline(stored), sep="\n")
