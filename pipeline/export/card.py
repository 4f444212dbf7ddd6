"""An export's README.md. Its front matter tells `datasets` which files are which split."""

import json
from typing import Any

import pyarrow as pa

from core.formats.ledger import DOCUMENTS
from core.markdown import TextTable, markdown_table
from pipeline.export.folder import TOKENS, Split

# Without a card, `datasets` would guess the splits from the files so far, and load half an export.
UNFINISHED = """---
configs: [{"config_name": "default", "data_files": "this-export-is-unfinished.parquet"}]
---

This export is unfinished. Repeat its `crawlmill export` command.
"""
_DOCUMENTS = (
    "The documents are in the crawl's order, each once in a split; `copies` counts its uses in the mix."
)
_TOKENS = (
    "The tokens are mixed and shuffled, and each document ends in the end-of-text token of `tokenizer/`."
)
_HOW_TO_READ = {
    ("hf", DOCUMENTS): f"`datasets.load_dataset(FOLDER)` opens the text. {_DOCUMENTS}",
    ("hf", TOKENS): f'`datasets.load_dataset(FOLDER, "tokens")` opens the ids. {_TOKENS}',
    ("jsonl", DOCUMENTS): f"Each line is a document, with its `text` and metadata. {_DOCUMENTS}",
    (
        "megatron",
        TOKENS,
    ): f"Give Megatron the prefix of a .bin and its .idx, such as `FOLDER/train`. {_TOKENS}",
}
_TYPE_NAMES = {"float": "float32", "double": "float64"}  # those that `datasets` spells its own way


def split_table(splits: list[Split]) -> TextTable:
    rows = [
        [
            split.content,
            split.name,
            split.files,
            f"{split.rows:,}",
            f"{split.tokens:,}" if split.tokens else "",
        ]
        for split in splits
    ]
    return TextTable(["Content", "Split", "Files", "Documents", "Tokens"], rows, range(3, 5))


def export_card(format_: str, splits: list[Split], run_card: str, columns: pa.Schema | None) -> str:
    """`columns` are those of JSONL files, in which a reader could not tell the type of a run of nulls."""
    run_front, _, run_text = run_card.removeprefix("---\n").partition("\n---\n")
    front = [line for line in run_front.splitlines() if not line.startswith("configs:")]
    contents = list(dict.fromkeys(split.content for split in splits))
    if format_ != "megatron":
        front.append(f"configs: {json.dumps([_config(content, splits) for content in contents])}")
    if columns:
        features = [{"name": c.name, "dtype": _TYPE_NAMES.get(str(c.type), str(c.type))} for c in columns]
        front.append(f"dataset_info: {json.dumps({'config_name': DOCUMENTS, 'features': features})}")
    title, _, about_run = run_text.strip().partition("\n\n")
    sections = [
        "\n".join(["---", *front, "---"]),
        title,
        *(_HOW_TO_READ[format_, content] for content in contents),
        markdown_table(split_table(splits)),
        "## The run",
        "The files named from here on are in the folder of the run that was exported.",
        about_run,
    ]
    return "\n\n".join(sections) + "\n"


def _config(content: str, splits: list[Split]) -> dict[str, Any]:
    files = [{"split": split.name, "path": split.files} for split in splits if split.content == content]
    return {"config_name": content, "default": content == DOCUMENTS, "data_files": files}
