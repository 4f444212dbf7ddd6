"""`crawlmill export`."""

from argparse import ArgumentParser, Namespace
from collections.abc import Callable

from core.console import say


def add_commands(command: Callable[[str, str], ArgumentParser]) -> None:
    parser = command("export", "write a run as a Hugging Face dataset, Megatron's .bin and .idx, or JSONL")
    parser.add_argument("folder", metavar="DIR", help="a finished run")
    parser.add_argument(
        "--format",
        required=True,
        choices=("hf", "megatron", "jsonl"),
        help="hf has documents and tokens, megatron tokens, and jsonl documents",
    )
    parser.add_argument("--out", required=True, metavar="DIR", help="a new folder, or an earlier export")
    parser.set_defaults(action=export)


def export(options: Namespace) -> None:
    from crawlmill.commands.printing import print_table
    from pipeline.export import card
    from pipeline.export.write import write_export

    manifest = write_export(options.folder, options.format, options.out, say)
    print_table(card.split_table(manifest.splits))
    print(f"The export is in {options.out}. Its README.md says how to read it.")
