"""`crawlmill classifier train` and `eval`, and the place of `label`."""

from argparse import ArgumentParser, Namespace
from collections.abc import Callable
from typing import TYPE_CHECKING

from core.console import say
from core.errors import UsageError
from crawlmill.commands.parsers import commands_of
from crawlmill.commands.tools.label_command import add_label

if TYPE_CHECKING:
    from classifiers.guard.learning import GuardExamples, GuardReport
    from classifiers.learning.examples import Examples
    from classifiers.learning.report import ClassifierReport

# For each task, the flags whose texts are all of one class, and that class.
_CLASS_FLAGS = {
    "quality": {"reference": "hq", "crawl": "cc"},
    "domain": {"math": "math", "code": "code", "crawl": "general"},
    "guard": {},
}
_TEXT_FLAGS = {
    "labels": "rows of `text` with a `label`, or for quality a `score` from 0 to 5",
    "reference": "good texts, for quality",
    "math": "texts on mathematics, for domain",
    "code": "texts with code, for domain",
    "crawl": "raw crawl: the poor or general class, or the texts that --teacher scores",
}


def add_commands(command: Callable[[str, str], ArgumentParser]) -> None:
    parser = command("classifier", "train or evaluate a quality, domain or guard classifier, or label texts")
    subcommand = commands_of(parser, "subcommand", "COMMAND")

    def on_texts(name: str, summary: str, action: Callable[[Namespace], None]) -> ArgumentParser:
        own = subcommand(name, summary)
        own.add_argument("task", choices=list(_CLASS_FLAGS), help="what the classifier judges")
        for flag, meaning in _TEXT_FLAGS.items():
            own.add_argument(f"--{flag}", nargs="+", action="extend", metavar="FILE", help=meaning)
        own.add_argument(
            "--limit",
            type=int,
            default=200_000,
            metavar="N",
            help="texts read for each flag (default 200,000)",
        )
        own.add_argument(
            "--label", default="hq", help="what --teacher or --model calls good text (default hq)"
        )
        own.add_argument("--offline", action="store_true", help="fetch no model")
        own.add_argument("--json", action="store_true", help="print the report as JSON")
        own.set_defaults(action=action)
        return own

    trained = on_texts("train", "train fastText or a transformer, and score it on a held-out fifth", train)
    trained.add_argument("--out", required=True, metavar="DIR", help="a new folder for the model")
    trained.add_argument("--base", metavar="MODEL", help="fine-tune this transformer: a folder or a hub id")
    trained.add_argument("--teacher", metavar="MODEL", help="learn this classifier's scores of --crawl")
    trained.add_argument(
        "--epochs",
        type=int,
        metavar="N",
        help="passes over the texts (default: 2 with --base, else by their number)",
    )
    trained.add_argument(
        "--max-tokens",
        type=int,
        default=512,
        metavar="N",
        help="tokens of a text that --base reads (default 512)",
    )

    scored = on_texts("eval", "score a classifier on texts that it was not trained on", evaluate)
    scored.add_argument("--model", default="bundled", help="bundled (the default), a path or a hub id")
    add_label(subcommand)


def train(options: Namespace) -> None:
    from classifiers.judges import Judge
    from classifiers.learning.jobs import Training
    from classifiers.neural.files import TransformerFiles
    from core.config import user_path

    _check(options)
    if "://" in options.out:
        raise UsageError(f"--out takes a folder on this machine, not {options.out!r}.")
    base = TransformerFiles.find(options.base, options.offline, "--base") if options.base else None
    training = Training(user_path(options.out), base, options.epochs, options.max_tokens, say)
    if options.task == "guard":
        from classifiers.guard.learning import train_guard

        _print(train_guard(training, _guard_examples(options)), options)
        say(f"Use it with --guard {options.out}")
        return
    if options.teacher:
        teacher = Judge.find(options.task, options.teacher, options.offline, "--teacher", options.label)
        examples = _no_examples(options)
        _print(training.distil(teacher, examples, examples.read_texts(options.crawl)), options)
    else:
        _print(training.train(_examples(options)), options)
    say(f"Use it with --set {options.task}.model={options.out}")


def evaluate(options: Namespace) -> None:
    from classifiers.judges import Judge
    from classifiers.learning import jobs

    _check(options)
    if options.task == "guard":
        from classifiers.guard.learning import evaluate_guard
        from classifiers.guard.model import GuardModel

        guard = GuardModel.find(options.model, options.offline, "--model")
        _print(evaluate_guard(guard, _guard_examples(options)), options)
        return
    judge = Judge.find(options.task, options.model, options.offline, "--model", options.label)
    _print(jobs.evaluate(judge, _examples(options), say), options)


def _check(options: Namespace) -> None:
    for name, least in {"limit": 1, "epochs": 1, "max_tokens": 8}.items():
        if (value := getattr(options, name, None)) is not None and value < least:
            raise UsageError(f"--{name.replace('_', '-')} must be at least {least}.")
    given, by_class = {flag for flag in _TEXT_FLAGS if getattr(options, flag)}, _CLASS_FLAGS[options.task]
    if options.task == "guard":
        if given != {"labels"} or getattr(options, "teacher", None):
            raise UsageError("a guard goes by --labels alone: rows of `text`, labelled safe or unsafe.")
        if options.label != "hq":
            raise UsageError("--label is for quality. Name a guard's unsafe label as --model MODEL:LABEL.")
    elif getattr(options, "teacher", None):
        if given != {"crawl"}:
            raise UsageError("--teacher scores unlabelled texts. Give them with --crawl, and no others.")
    elif given != {"labels"} and not (len(given) > 1 and given <= by_class.keys()):
        against = "--reference" if options.task == "quality" else "--math or --code"
        raise UsageError(f"for {options.task}, give either --labels, or {against} together with --crawl.")


def _no_examples(options: Namespace) -> "Examples":
    from classifiers.learning.examples import Examples

    return Examples(options.task, options.limit)


def _examples(options: Namespace) -> "Examples":
    examples = _no_examples(options)
    if options.labels:
        examples.add_labelled(options.labels)
    for flag, name in _CLASS_FLAGS[options.task].items():
        examples.add_class(getattr(options, flag) or [], name)
    return examples


def _guard_examples(options: Namespace) -> "GuardExamples":
    from classifiers.guard.learning import GuardExamples
    from training.inference.reading.prompt_sets import guard_rows

    examples = GuardExamples(options.task, options.limit, guard_rows)
    examples.add_labelled(options.labels)
    return examples


def _print(report: "ClassifierReport | GuardReport", options: Namespace) -> None:
    print(report.model_dump_json(indent=2) if options.json else report.to_text())
