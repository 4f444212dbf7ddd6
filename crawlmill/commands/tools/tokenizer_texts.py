"""The texts that `crawlmill tokenizer` reads, each with its language."""

import math
import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from contextlib import closing
from pathlib import Path

from core import storage
from core.config import printable, user_path
from core.errors import RunError, UsageError
from core.formats.ledger import DOCUMENTS
from core.formats.manifest import Manifest
from core.formats.status import RunStatus
from core.user_files.compression import COMPRESSIONS
from core.user_files.names import data_files
from core.user_files.text import decoded, faults_named, is_text
from pipeline.export.source import SourceRun
from pipeline.sources import streams
from pipeline.sources.locate import locate
from pipeline.sources.read import ReadSettings, read_records
from pipeline.sources.records import InputFile
from pipeline.sources.uris import is_http, is_local, shown

MOST_PARTS = 64  # of a run's documents/, evenly spaced
_TEXT_FILE = re.compile(rf"\.txt(\.({'|'.join(COMPRESSIONS)}))?$", re.IGNORECASE)

Labelled = Iterator[tuple[str, str]]  # a language and a text


class Texts:
    """A text without a language has the name of its file or run as one."""

    def __init__(self, inputs: Sequence[str], text_field: str, languages: Collection[str]) -> None:
        self._inputs, self._languages = list(dict.fromkeys(inputs)), languages
        self._settings = ReadSettings.parse({"text_field": text_field}, "read")
        self.skipped = Counter[str]()  # rows, by reason
        self.found = Counter[str]()  # texts, by language
        self.characters = 0  # of the texts in the languages asked for

    def files(self, without_validation: bool) -> Iterator[Labelled]:
        """Read each file to its end. A mistaken input is refused before the first."""
        files = [file for name in self._inputs for file in self._open(name, without_validation)]
        yield from map(self._chosen, files)
        if not self.found:
            why = f" ({self.skipped_rows})" if self.skipped else ""
            raise UsageError(f"the inputs hold no text{why}. Give a run folder, or files of plain text.")
        if absent := [language for language in self._languages if language not in self.found]:
            known = ", ".join(sorted(self.found)[:200])
            raise UsageError(f"--languages: no text is in {', '.join(absent)}. The inputs have: {known}.")

    @property
    def skipped_rows(self) -> str:
        return ", ".join(f"{count:,} {reason}" for reason, count in self.skipped.most_common())

    def _chosen(self, file: Labelled) -> Labelled:
        for language, text in file:
            self.found[language] += 1
            if not self._languages or language in self._languages:
                self.characters += len(text)
                yield language, text

    def _open(self, name: str, without_validation: bool) -> list[Labelled]:
        if not name.strip():
            raise UsageError("an input is empty. Name a run folder, or a file, folder, glob or URL.")
        if _is_run(name):
            return [_documents(SourceRun(name), without_validation)]
        path, plain = user_path(name), []
        if is_local(name) and path.is_dir():
            plain = list(map(str, data_files(path, [".txt"], "**/*")))
        elif _TEXT_FILE.search(name):
            if is_local(name) and not path.exists():
                raise UsageError(f"{name} does not exist. Name each text file, or their folder.")
            return [self._lines(str(path) if is_local(name) else name)]
        try:
            found = locate(name)
        except UsageError as error:
            if not plain:
                raise UsageError(f"{str(error).partition(' An input is')[0]} Or give a *.txt.") from None
            found = []
        tables = [InputFile(file.path, file.uri, file.format, file.size) for file in found]
        return [*map(self._lines, plain), *map(self._rows, tables)]

    def _lines(self, uri: str) -> Labelled:
        name, language = shown(uri), _stem(uri)
        with closing(streams.stored_chunks(uri, self._settings)) as chunks, faults_named(name):
            stream = decoded(streams.as_stream(streams.decompressed(chunks, name)))
            # A corpus such as text8 is one line, and so is taken in pieces.
            while line := stream.readline(self._settings.max_bytes):
                if not is_text(line):
                    raise UsageError(f"{name} is not UTF-8 text. Save it as UTF-8.")
                if not line.isspace():
                    yield language, line.removesuffix("\n")

    def _rows(self, file: InputFile) -> Labelled:
        try:
            for record in read_records(file, self._labelling(file)):
                if record.text and not record.reason:
                    language = None if file.format == "warc" else record.url  # a WET record's is a real URL
                    yield language or _stem(file.uri), record.text
                else:
                    self.skipped[record.reason or "html_not_text"] += 1
        except RunError as error:
            cause, run_setting, _ = str(error).partition("--set read.text_field=")
            if run_setting:
                raise UsageError(f"{cause}--text-field NAME.") from None
            raise

    def _labelling(self, file: InputFile) -> ReadSettings:
        """The readers take one free label from a row, its URL. Here it is the first row's language field."""
        short, full = (self._settings.model_copy(update={"url_field": name}) for name in ("lang", "language"))
        labels = (record.url for record in read_records(file, short) if record.text)
        return short if next(labels, None) else full


def _is_run(name: str) -> bool:
    if is_http(name) or "::" in name:
        return False
    root = storage.locate(name)
    stored = storage.read_json(root / Manifest.file_name) if root.is_dir() else None
    return (isinstance(stored, dict) and "crawlmill_version" in stored) or (
        root / RunStatus.file_name
    ).exists()


def _documents(run: SourceRun, without_validation: bool) -> Labelled:
    files = run.files(DOCUMENTS)
    for batch in run.documents(files[:: max(1, math.ceil(len(files) / MOST_PARTS))]):
        for row in batch.select(["language", "text", "split"]).to_pylist():
            if not (without_validation and row["split"] == "validation"):
                yield row["language"] or printable(run.root.name), row["text"]


def _stem(uri: str) -> str:
    return printable(Path(shown(uri)).name.partition(".")[0])
