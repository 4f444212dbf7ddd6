"""`crawlmill run`, `mix` and `clean`."""

import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Callable
from typing import TYPE_CHECKING

from core.console import say
from core.errors import RunError, UsageError
from crawlmill.commands.curation.report_commands import show_report

if TYPE_CHECKING:
    from flows.request import Request


def add_commands(command: Callable[[str, str], ArgumentParser]) -> None:
    parser = command("run", "curate inputs into a run folder; repeat the command to resume")
    parser.add_argument(
        "inputs",
        nargs="+",
        metavar="INPUT",
        help="a snapshot id, 'latest', or files, folders, globs or URLs of WARC, WET, JSONL or Parquet",
    )
    parser.add_argument("--out", required=True, metavar="DIR", help="the run folder")
    parser.add_argument(
        "--recipe",
        default="llama3",
        help="llama3 (the default), fineweb, gpt3, dclm, indic, unfiltered or a YAML file",
    )
    parser.add_argument(
        "--set",
        action="append",
        default=[],
        metavar="STAGE.KEY=VALUE",
        help="change a setting, such as gopher.min_words=30; repeatable. --dry-run lists them all",
    )
    parser.add_argument(
        "--only", action="append", metavar="STAGE,...", help="run only these of the recipe's stages"
    )
    parser.add_argument(
        "--skip", action="append", default=[], metavar="STAGE,...", help="leave these stages out"
    )
    parser.add_argument("--workers", type=int, metavar="N", help="tasks at a time (default: every core)")
    parser.add_argument("--limit", type=int, metavar="FILES", help="read only so many files, from the first")
    parser.add_argument("--mirror", metavar="URL", help="a folder or URL laid out like Common Crawl")
    parser.add_argument(
        "--offline", action="store_true", help="fetch nothing: use bundled models, train a tokenizer"
    )
    parser.add_argument(
        "--dry-run", action="store_true", help="say what would run and cost, from a sample, and stop"
    )
    parser.add_argument(
        "--max-failed-files",
        type=int,
        default=0,
        metavar="N",
        help="go on without up to N cut or unreachable files",
    )
    parser.add_argument(
        "--index", metavar="DIR", help="drop what this dedup index holds, and add what the run keeps"
    )
    parser.add_argument(
        "--against", action="append", default=[], metavar="DIR", help="also drop what this index holds"
    )
    parser.add_argument(
        "--train", metavar="PRESET", help="then pretrain a model of this preset, such as tiny or 124m"
    )
    parser.add_argument("--sft", metavar="FILE", help="then fine-tune it on these chats")
    parser.add_argument("--dpo", metavar="FILE", help="then align it with these preference pairs")
    parser.add_argument(
        "--ranks", type=int, metavar="N", help="training processes (default: every GPU, or 1)"
    )
    parser.add_argument("--train-out", metavar="DIR", help="a local folder for the models (default: --out)")
    parser.add_argument("--yes", action="store_true", help="allow a run of over 100 GB, or of over 4 epochs")
    parser.set_defaults(action=run)

    parser = command("mix", "build one training set from the documents of several runs")
    parser.add_argument(
        "folders", nargs="+", metavar="DIR", help="finished runs; the first gives the settings"
    )
    parser.add_argument("--out", required=True, metavar="DIR", help="the new run folder")
    parser.add_argument(
        "--set",
        action="append",
        default=[],
        metavar="STAGE.KEY=VALUE",
        help="change a setting of the stage mix or tokenize",
    )
    parser.add_argument("--workers", type=int, metavar="N", help="tasks at a time (default: every core)")
    parser.add_argument("--offline", action="store_true", help="fetch no tokenizer")
    parser.set_defaults(action=mix)

    parser = command("clean", "delete finished runs' work files, which only a rerun would use")
    parser.add_argument("folders", nargs="+", metavar="DIR", help="finished runs")
    parser.set_defaults(action=clean)


def run(options: Namespace) -> None:
    from core.user_yaml import parse_override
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

        print(curate_and_train(request, stages, show_report))
    else:
        show_report(request.run())


def _forecast(request: "Request") -> str:
    from pipeline.compiling import announced_compiling
    from pipeline.forecast import project, what_would_run

    lines = [f"Would read {request.size}, from {', '.join(request.plan.inputs[:5])}."]
    try:
        job = request.job()
        lines.append(what_would_run(job))
        say("Curating a sample...")
        with announced_compiling():
            lines.append(str(project(job)))
    except RunError as error:
        lines.append(f"No projection: {error}")
    return "\n".join([*lines, "The recipe:"])


def _agrees(question: str) -> bool:
    if not sys.stdin.isatty():
        return False
    print(f"{question} [y/N] ", end="", file=sys.stderr, flush=True)
    return sys.stdin.readline().strip().lower() in ("y", "yes")


def mix(options: Namespace) -> None:
    from core.user_yaml import parse_override
    from flows.request import Call, Request

    overrides = dict(map(parse_override, options.set))
    call = Call(
        options.folders, options.out, overrides=overrides, workers=options.workers, offline=options.offline
    )
    show_report(Request.check_mix(call).run())


def clean(options: Namespace) -> None:
    from rich.filesize import decimal

    from core import storage
    from pipeline.steps import cleaning

    for folder in options.folders:
        print(f"{folder}: freed {decimal(cleaning.clean(storage.locate(folder)))}.")
