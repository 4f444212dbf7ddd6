"""What each command does and prints. Results go to stdout, progress to stderr."""

import sys
from argparse import Namespace
from pathlib import Path
from typing import TYPE_CHECKING

from rich.box import SIMPLE_HEAD
from rich.console import Console
from rich.filesize import decimal
from rich.table import Table

from core import storage
from core.errors import RunError, UsageError
from core.formats.report import Report
from core.markdown import TextTable
from core.user_yaml import parse_override
from pipeline.ledger import views

if TYPE_CHECKING:
    from flows.request import Request

WIDTH_IN_A_PIPE = 120


def run(options: Namespace) -> None:
    from flows import hand_off
    from flows.request import Call

    if options.only and not "".join(options.only).strip(", "):
        raise UsageError("--only names no stage. For a run with no filter, write --only extract.")
    call = Call(
        inputs=options.inputs,
        out=options.out,
        recipe=options.recipe,
        overrides=dict(map(parse_override, options.set)),
        only=options.only,
        skip=options.skip,
        workers=options.workers,
        limit=options.limit,
        mirror=options.mirror,
        offline=options.offline,
        max_failed_files=options.max_failed_files,
        index=options.index,
        against=options.against,
    )
    training = hand_off.Training(
        options.train, options.sft, options.dpo, options.ranks, options.train_out, options.yes
    )
    request, stages = hand_off.check(call, training)
    if options.dry_run:
        print("".join(f"# {line}\n" for line in _forecast(request).splitlines()), end="")
        print(request.recipe.to_yaml().decode() + (hand_off.dry_run(stages) if stages else ""), end="")
        return
    if request.is_large and not options.yes and not _agrees(f"This run reads {request.size}. Go ahead?"):
        raise request.refusal("Add --yes to go ahead")
    if stages:
        from flows.crawl_to_model import curate_and_train

        print(curate_and_train(request, stages, _show))
    else:
        _show(request.run())


def _forecast(request: "Request") -> str:
    from pipeline.forecast import project, what_would_run

    lines = [f"Would read {request.size}, from {', '.join(request.plan.inputs[:5])}."]
    try:
        job = request.job()
        lines.append(what_would_run(job))
        print("Curating a sample...", file=sys.stderr)
        lines.append(str(project(job)))
    except RunError as error:
        lines.append(f"No projection: {error}")
    return "\n".join([*lines, "The recipe:"])


def mix(options: Namespace) -> None:
    from flows.request import Call, Request

    overrides = dict(map(parse_override, options.set))
    call = Call(
        options.folders, options.out, overrides=overrides, workers=options.workers, offline=options.offline
    )
    _show(Request.check_mix(call).run())


def clean(options: Namespace) -> None:
    from pipeline.steps import cleaning

    for folder in options.folders:
        print(f"{folder}: freed {decimal(cleaning.clean(storage.locate(folder)))}.")


def report(options: Namespace) -> None:
    root = storage.locate(options.folder)
    stored = Report.load(root)
    if options.html is not None:
        from dashboard.shared_page import write_page

        print(f"Wrote {write_page(root, options.html)}.", file=sys.stderr)
    if options.json:
        print(stored.to_json(), end="")
    elif options.html is None:
        _show(stored)


def dashboard(options: Namespace) -> None:
    from dashboard.server import serve

    serve(options.folders, options.host, options.port, options.allow_host)


def why(options: Namespace) -> None:
    from pipeline.ledger.explain import explain

    print("\n\n".join(explain(storage.locate(options.folder), options.url)))


def extract(options: Namespace) -> None:
    from crawlmill import api

    if (options.file != "-" and not Path(options.file).exists()) or Path(options.file).is_dir():
        raise UsageError(f"{options.file} is not a file. Give a saved HTML page, or '-' for standard input.")
    if text := api.extract(
        sys.stdin.buffer.read() if options.file == "-" else Path(options.file).read_bytes()
    ):
        print(text)
    else:
        print("crawlmill: the page has no main text, or is past a limit of size or nesting.", file=sys.stderr)


def _agrees(question: str) -> bool:
    if not sys.stdin.isatty():
        return False
    print(f"{question} [y/N] ", end="", file=sys.stderr, flush=True)
    return sys.stdin.readline().strip().lower() in ("y", "yes")


def print_table(view: TextTable) -> None:
    table = Table(box=SIMPLE_HEAD, pad_edge=False)
    for column, title in enumerate(view.header):
        table.add_column(title, justify="right" if column in view.numeric else "left", overflow="fold")
    for row in view.rows:
        table.add_row(*row)
    width = None if sys.stdout.isatty() else WIDTH_IN_A_PIPE
    Console(markup=False, highlight=False, emoji=False, width=width).print(table)


def _show(stored: Report) -> None:
    for view in filter(None, (views.yield_table(stored), views.mix_table(stored))):
        print_table(view)
    print(*views.notes(stored), views.headline(stored), sep="\n")
