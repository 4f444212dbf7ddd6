"""The texts or questions in a file, a folder of MMLU's or a run folder."""

import re
from collections.abc import Iterator
from pathlib import Path

from core.config import user_path
from core.errors import UsageError
from core.formats.manifest import Manifest
from core.formats.shards import VALIDATION
from core.user_files.bad_rows import BadRow
from core.user_files.names import CSV_SUFFIXES, data_files, suffix_of
from core.user_files.rows import MAX_FILE_CHARACTERS, file_rows
from core.user_files.text import read_text
from tokenizer.vocabulary import Tokenizer
from training.data.shard_files import check_size, load_manifest, open_shard
from training.inference.reading.layouts import Question, Text, parse_row

MAX_CHARACTERS = 1 << 30

SPLITS = "(?:test|validation|val|dev|train)"
_MMLU_FILE = re.compile(rf"(.+)_{SPLITS}\.[ct]sv(\.\w+)?", re.IGNORECASE)


def read_data(name: str, limit: int | None = None) -> tuple[list[Text], list[Question]]:
    """One of the two is empty. `limit` bounds only texts, as later questions still serve as examples."""
    path = user_path(name)
    if not name or not path.exists():
        raise UsageError(f"there is no file or folder at '{name}'. Give a run folder or a local file.")
    texts: list[Text] = []
    questions: list[Question] = []
    characters = 0
    for item in _items(path):
        if (characters := characters + len(item.text)) > MAX_CHARACTERS:
            raise UsageError(f"{path} holds over {MAX_CHARACTERS:,} characters. Score a part, with --limit.")
        if isinstance(item, Question):
            questions.append(item)
        else:
            texts.append(item)
            if len(texts) == limit:
                break
    if not texts and not questions:
        raise UsageError(f"{path} holds no text and no question. Give a file that has rows.")
    return texts, questions


def _items(path: Path) -> Iterator[Text | Question]:
    if (path / Manifest.file_name).exists():
        return _validation_texts(path)
    if not path.is_dir():
        if suffix_of(path) in (".txt", ".md", ".raw"):
            return iter([Text(read_text(path, MAX_FILE_CHARACTERS, "Score a part of it."))])
        return _rows_of([path], in_folder=False)
    # The original MMLU is a folder with a CSV for each subject.
    if files := data_files(path, CSV_SUFFIXES):
        return _rows_of(files, in_folder=True)
    raise UsageError(
        f"{path} holds neither the {Manifest.file_name} of a finished `crawlmill run` nor MMLU's CSV files. "
        "Name one file of texts or questions, or such a folder."
    )


def _rows_of(files: list[Path], in_folder: bool) -> Iterator[Text | Question]:
    kinds = set()
    for file in files:
        named = _MMLU_FILE.fullmatch(file.name)
        subject = named[1] if named else file.stem if in_folder else None
        for number, row in file_rows(file):
            try:
                item = parse_row(row, subject)
                kinds.add(item.style if isinstance(item, Question) else "text")
                if len(kinds) > 1:
                    raise BadRow("it has another layout than the rows before it")
            except BadRow as bad:
                raise UsageError(
                    f"{file}, row {number}: {bad}. Mend it; docs/generate-and-eval.md lists the layouts."
                ) from None
            yield item


def _validation_texts(folder: Path) -> Iterator[Text]:
    """Decoded, so that a model with another tokenizer can read them."""
    manifest, info = load_manifest(folder)
    shards = [file for file in manifest.files if file.path.startswith(f"{VALIDATION}/") and file.rows]
    if not shards:
        raise UsageError(f"the run in {folder} has no validation document. Give a file of held-out text.")
    tokenizer = Tokenizer.load(folder / "tokenizer", offline=True)
    for shard in shards:
        check_size(folder, shard)
        with open_shard(folder / shard.path, info, UsageError) as reader:
            table = reader.read_all()
            table.validate(full=True)
        for batch in table.to_batches(256):
            for row in batch.to_pylist():
                groups = tuple(f"{kind} {row[kind]}" for kind in ("language", "domain") if row[kind])
                yield Text(tokenizer.decode(row["input_ids"][:-1]), groups)
