"""`crawlmill classifier label`."""

import sys
from argparse import ArgumentParser, Namespace
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING

from core.console import say
from core.errors import RunError, UsageError

if TYPE_CHECKING:
    from classifiers.labelling.labels import Labeller, Tally
    from classifiers.labelling.sample import Document
    from pipeline.sources.records import InputFile

MAX_CONCURRENCY = 256


def add_label(command: Callable[[str, str], ArgumentParser]) -> None:
    parser = command(
        "label", "have a language model label documents to train on; repeat the command to resume"
    )
    add = parser.add_argument
    add("inputs", nargs="+", metavar="INPUT", help="a finished run, or JSONL or Parquet files with `text`")
    add("--out", required=True, metavar="FILE", help="the labels, as JSONL")
    add("--model", required=True, help="a transformers model's folder or hub id, or a name at --endpoint")
    add("--endpoint", metavar="URL", help="OpenAI-compatible; its key is read from CRAWLMILL_ENDPOINT_KEY")
    add("--rubric", metavar="FILE", help="what to judge (default: quality, from 0 to 5)")
    add("--classes", metavar="NAME,...", help="ask for one of these, and not for a score")
    add("--sample", type=int, default=1000, metavar="N", help="documents, drawn at random (default 1,000)")
    add("--seed", type=int, default=0, metavar="N", help="chooses those documents")
    add("--concurrency", type=int, default=4, metavar="N", help="requests at a time (default 4)")
    add("--offline", action="store_true", help="fetch no model and no input")
    parser.set_defaults(action=label)


def label(options: Namespace) -> None:
    from rich.console import Console
    from rich.progress import Progress

    from classifiers.labelling.labels import label_all, open_labels
    from classifiers.labelling.sample import draw
    from core.config import user_path

    if options.sample < 1 or not 1 <= options.concurrency <= MAX_CONCURRENCY:
        raise UsageError(f"--sample must be 1 or more, and --concurrency from 1 to {MAX_CONCURRENCY}.")
    if "://" in options.out:
        raise UsageError(f"--out takes a file on this machine, not {options.out!r}.")
    files, out = _files(options.inputs, options.offline), user_path(options.out)
    labeller, unread = _labeller(options), Counter[str]()
    with open_labels(out, labeller.name, labeller.rubric) as file:
        documents = draw(_documents(files, unread), options.sample, options.seed % (1 << 64))
        if not documents:
            raise UsageError("the inputs hold no text. Give a finished run, or rows with a `text` field.")
        with Progress(console=Console(stderr=True), disable=not sys.stderr.isatty()) as progress:
            task = progress.add_task("Labelling", total=len(documents))
            tally = label_all(documents, labeller, file, lambda done: progress.advance(task, done))
    print(f"{out}: {len(tally.labels):,} of {len(documents):,} documents, model-labelled by {labeller.name}.")
    _summarize(tally, unread)


def _labeller(options: Namespace) -> "Labeller":
    from classifiers.labelling.endpoint import Endpoint
    from classifiers.labelling.rubric import Rubric
    from classifiers.neural.files import TransformerFiles
    from pipeline.sources.uris import is_loopback

    rubric = Rubric.load(options.rubric, None if options.classes is None else options.classes.split(","))
    if options.endpoint is not None:
        endpoint = Endpoint(options.endpoint, options.model, rubric, options.concurrency)
        if options.offline and not is_loopback(options.endpoint):
            raise UsageError("--endpoint is not on this machine. Leave out --offline, or use a local model.")
        return endpoint
    files = TransformerFiles.find(options.model, options.offline, "--model")
    from classifiers.neural.language_model import LanguageModel

    return LanguageModel(files, rubric)


def _files(inputs: Sequence[str], offline: bool) -> list["InputFile"]:
    from core.config import user_path
    from core.formats.ledger import DOCUMENTS
    from core.formats.manifest import Manifest
    from core.storage import locate
    from pipeline.sources.resolve import resolve_inputs

    names = []
    for name in inputs:
        is_run = (user_path(name) / DOCUMENTS).is_dir() and (user_path(name) / "ledger").is_dir()
        if is_run:
            Manifest.load(locate(name))
        names.append(str(user_path(name) / DOCUMENTS) if is_run else name)
    files = resolve_inputs(names, mirror=None, limit=None, offline=offline).files
    for file in files:
        if file.format == "warc":
            raise UsageError(f"{file.path} is a crawl. Curate it with `crawlmill run`, and give that folder.")
    return files


def _documents(files: list["InputFile"], unread: Counter[str]) -> Iterator["Document"]:
    from classifiers.labelling.sample import Document
    from pipeline.sources.read import ReadSettings, read_records

    for file in files:
        try:
            for record in read_records(file, ReadSettings()):
                if record.text:
                    yield Document(record.source_id or f"{file.path}:{record.offset}", record.text)
                else:
                    unread[record.reason or "no_text_field"] += 1
        except RunError as error:
            cause, run_setting, _ = str(error).partition("Name the right one with --set")
            if run_setting:
                raise UsageError(f"{cause}Rename the right one to `text`.") from None
            raise


def _summarize(tally: "Tally", unread: Counter[str]) -> None:
    given = Counter(label if isinstance(label, str) else str(round(label)) for label in tally.labels)
    for title, counts in (("Labels", given), ("Skipped", tally.skipped), ("Rows not read", unread)):
        if counts:
            print(f"{title}: {', '.join(f'{name} ({count:,})' for name, count in sorted(counts.items()))}.")
    if tally.reused:
        say(f"{tally.reused:,} were in the file already.")
    if len(given) == 1 < len(tally.labels):
        say("All have about the same label, which teaches a classifier nothing.")
