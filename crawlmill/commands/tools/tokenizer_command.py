"""`crawlmill tokenizer train`, `extend` and `eval`."""

import json
from argparse import ArgumentParser, Namespace
from collections.abc import Callable
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING

from core.console import say
from core.errors import UsageError
from crawlmill.commands.parsers import commands_of

if TYPE_CHECKING:
    from crawlmill.commands.tools.tokenizer_texts import Texts
    from tokenizer.vocabulary import Tokenizer

NAMES = "gpt2, cl100k_base, a hub id or a folder"
MOST_TOKENS = 1 << 20


def add_commands(command: Callable[[str, str], ArgumentParser]) -> None:
    group = command("tokenizer", "train, extend or measure a tokenizer")
    subcommand = commands_of(group, "subcommand", "ACTION")

    def action(name: str, summary: str, function: Callable[[Namespace], None]) -> ArgumentParser:
        parser = subcommand(name, summary)
        parser.set_defaults(action=function)
        parser.add_argument(
            "inputs", nargs="+", metavar="INPUT", help="run folders, or text, JSONL, Parquet or WET files"
        )
        parser.add_argument(
            "--languages", default="", metavar="CODE,...", help="read only texts in these languages"
        )
        parser.add_argument(
            "--text-field",
            default="text",
            metavar="NAME",
            help="the text's field in JSONL and Parquet (default text)",
        )
        return parser

    new = action("train", "learn a byte-level BPE", train)
    new.add_argument(
        "--vocab-size", type=int, default=32_768, metavar="N", help="the most tokens (default 32768)"
    )
    more = action("extend", "add tokens for other languages to a vocabulary; old ids stay", extend)
    more.add_argument("--base", required=True, metavar="NAME", help=NAMES)
    more.add_argument("--add", type=int, default=28_000, metavar="N", help="new tokens (default 28000)")
    more.add_argument("--ascii", action="store_true", help="learn ASCII tokens too; English ids may change")
    for parser in (new, more):
        parser.add_argument("--out", required=True, metavar="DIR", help="the tokenizer's folder")
        parser.add_argument(
            "--sample-mb",
            type=int,
            default=256,
            metavar="N",
            help="the most text to learn from (default 256)",
        )
    measured = action("eval", "count characters a token by language, and check decoding", evaluate)
    measured.add_argument(
        "--tokenizer", action="append", required=True, metavar="NAME", help=f"{NAMES}; repeat it to compare"
    )
    measured.add_argument("--json", action="store_true", help="print the counts as JSON")
    for parser in (more, measured):
        parser.add_argument("--offline", action="store_true", help="fetch no tokenizer")


def train(options: Namespace) -> None:
    from tokenizer.vocabulary import Tokenizer

    _check_range("--vocab-size", options.vocab_size, 512)
    out = _checked_out(options.out)
    trained = Tokenizer.train(_sample(options), options.vocab_size)
    _save(trained, out, options.vocab_size, f"{trained.vocab_size:,} tokens")


def extend(options: Namespace) -> None:
    from core.config import user_path

    _check_range("--add", options.add, 1)
    out = _checked_out(options.out)
    if user_path(options.base).resolve() in (out, out / "tokenizer.json"):
        raise UsageError(f"this would replace its own base {options.base}. Choose another --out.")
    base = _load(options.base, options.offline)
    grown = base.extended(_sample(options), options.add, options.ascii)
    size = f"{base.vocab_size:,} + {grown.vocab_size - base.vocab_size:,} = {grown.vocab_size:,} tokens"
    _save(grown, out, base.vocab_size + options.add, size)


def evaluate(options: Namespace) -> None:
    from core.markdown import TextTable
    from crawlmill.commands.printing import print_table
    from tokenizer.compression import measure

    tokenizers = {name: _load(name, options.offline) for name in options.tokenizer}
    texts = _texts(options)
    found = measure(tokenizers, chain.from_iterable(texts.files(without_validation=False)))
    _say_skipped(texts)
    if options.json:
        results = {
            name: {
                "vocab_size": tokenizers[name].vocab_size,
                "total": one.total.to_dict(),
                "languages": {language: counts.to_dict() for language, counts in one.languages.items()},
            }
            for name, one in found.items()
        }
        print(json.dumps({"tokenizers": results, "skipped_rows": texts.skipped}, indent=2))
        return
    columns = [[*one.languages.values(), one.total] for one in found.values()]
    labels = [*found[options.tokenizer[0]].languages, "all"]
    rows = [
        [
            label,
            f"{row[0].texts:,}",
            f"{row[0].characters:,}",
            *(f"{c.characters_per_token:.2f}" for c in row),
        ]
        for label, *row in zip(labels, *columns, strict=True)
    ]
    print("Characters a token; more is better.")
    print_table(TextTable(["Language", "Texts", "Characters", *found], rows, range(1, 3 + len(found))))
    for name, one in found.items():
        inexact, count = one.total.inexact_texts, one.total.texts
        verdict = f"{inexact:,} of {count:,} texts decode to something else" if inexact else None
        print(f"{name}: {one.total.tokens:,} tokens; {verdict or 'every text decodes exactly'}.")


def _check_range(flag: str, value: int, least: int) -> None:
    if not least <= value <= MOST_TOKENS:
        raise UsageError(f"{flag} must be from {least:,} to {MOST_TOKENS:,} (got {value:,}).")


def _load(name: str, offline: bool) -> "Tokenizer":
    from tokenizer.vocabulary import Tokenizer

    try:
        return Tokenizer.load(name, offline)
    except UsageError as error:
        way_out = "as eos_token in its tokenizer_config.json"
        raise UsageError(str(error).replace("with --set tokenize.end_of_text=TOKEN", way_out)) from None


def _texts(options: Namespace) -> "Texts":
    from crawlmill.commands.tools.tokenizer_texts import Texts

    return Texts(options.inputs, options.text_field, options.languages.replace(",", " ").split())


def _sample(options: Namespace) -> list[str]:
    from tokenizer.sample import draw

    _check_range("--sample-mb", options.sample_mb, 1)
    texts = _texts(options)
    files = ((text for _, text in file) for file in texts.files(without_validation=True))
    sample = draw(files, options.sample_mb * 1_000_000)
    _say_skipped(texts)
    say(f"Learning from {sum(map(len, sample)):,} of {texts.characters:,} characters.")
    return sample


def _say_skipped(texts: "Texts") -> None:
    if texts.skipped:
        say(f"Skipped rows: {texts.skipped_rows}.")


def _checked_out(name: str) -> Path:
    from core import storage
    from tokenizer.vocabulary import SAVED_FILES

    if not name.strip() or not storage.is_local(place := storage.locate(name)):
        raise UsageError(f"--out takes a folder on this machine, not {name!r}.")
    storage.check_no_file_in_the_way(place, f"--out {name}")
    out = Path(place.path)
    held = {path.name for path in out.glob("[!.]*")}
    # A run's or a model's tokenizer belongs with its shards or weights.
    if held and (
        held != SAVED_FILES or (out.name == "tokenizer" and (out.parent / "manifest.json").exists())
    ):
        raise UsageError(f"{out} holds files that `crawlmill tokenizer` did not write. Choose another --out.")
    return out


def _save(tokenizer: "Tokenizer", out: Path, asked: int, size: str) -> None:
    if tokenizer.vocab_size < asked:
        say(f"The text was too little for {asked:,} tokens: each must occur twice.")
    tokenizer.save(out)
    print(f"Wrote {size} to {out}. Use them with --set tokenize.tokenizer={out}")
