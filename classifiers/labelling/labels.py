"""Label documents into a JSONL file, which a second try goes on with."""

import fcntl
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Protocol

import orjson

from classifiers.labelling.rubric import NoAnswer, Rubric
from classifiers.labelling.sample import Document, text_key
from core import storage
from core.errors import RunError, UsageError
from core.formats.versions import refuse_newer

FORMAT_VERSION = 1
FAIR_TRY = 20  # documents, before too many skips end the work early
_ROW_START = b'{"format_version":'


class Labeller(Protocol):
    name: str
    rubric: Rubric
    concurrency: int

    def label(self, text: str) -> float | str:
        """Raises NoAnswer for a document that it cannot label."""

    def close(self) -> None: ...


@dataclass
class Tally:
    labels: list[float | str] = field(default_factory=list)
    reused: int = 0  # of them, from an earlier try
    skipped: Counter[str] = field(default_factory=Counter)

    @property
    def is_mostly_skipped(self) -> bool:
        return self.skipped.total() > len(self.labels)


class LabelFile:
    def __init__(self, path: Path, stream: IO[bytes], model: str, rubric: Rubric) -> None:
        self._stream, self._field = stream, rubric.field
        self._origin = {"labelled_by": f"model:{model}", "rubric": rubric.fingerprint}
        self.known: dict[int, float | str] = {}  # by the text's key
        stream.seek(0)
        for number, line in enumerate(stream, 1):
            try:
                self._read(line, path)
            except (ValueError, LookupError, TypeError, AttributeError) as error:
                is_torn = isinstance(error, orjson.JSONDecodeError) and not line.endswith(b"\n")
                if not (is_torn and _ROW_START.startswith(line[: len(_ROW_START)])):
                    raise UsageError(
                        f"line {number:,} of {path} is not a label by this model and rubric. "
                        "Choose another --out."
                    ) from None
                stream.truncate(stream.tell() - len(line))
                break
            if not line.endswith(b"\n"):
                stream.write(b"\n")

    def _read(self, line: bytes, path: Path) -> None:
        if line.strip():
            row = orjson.loads(line.removeprefix(b"\xef\xbb\xbf"))
            refuse_newer(path, row["format_version"], FORMAT_VERSION)
            if not self._origin.items() <= row.items():
                raise ValueError
            self.known[text_key(row["text"])] = row[self._field]

    def add(self, document: Document, label: float | str) -> None:
        row = {"format_version": FORMAT_VERSION, "id": document.id, self._field: label, **self._origin}
        self._stream.write(orjson.dumps(row | {"text": document.text}) + b"\n")
        self._stream.flush()


@contextmanager
def open_labels(path: Path, model: str, rubric: Rubric) -> Iterator[LabelFile]:
    if path.suffix.lower() != ".jsonl" or path.is_dir():
        raise UsageError(f"--out {path} is not the name of a .jsonl file. Give one, such as labels.jsonl.")
    storage.check_no_file_in_the_way(storage.locate(path.parent), f"--out: {path.parent}")
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("a+b") as stream:
        try:
            fcntl.flock(stream, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise RunError(
                f"another command is writing {path}. Wait for it, or choose another --out."
            ) from None
        yield LabelFile(path, stream, model, rubric)


def label_all(
    documents: list[Document], labeller: Labeller, file: LabelFile, advance: Callable[[int], None]
) -> Tally:
    earlier = [file.known.get(text_key(document.text)) for document in documents]
    tally = Tally([label for label in earlier if label is not None])
    tally.reused, last_skip = len(tally.labels), ""
    advance(tally.reused)
    waiting = [document for document, label in zip(documents, earlier, strict=True) if label is None]
    # The labeller closes first, or the pool would sit out its waits after an error or Ctrl-C.
    with ThreadPoolExecutor(labeller.concurrency) as pool, closing(labeller):
        try:
            for document, answer in _in_order(pool, labeller, waiting):
                try:
                    file.add(document, label := answer.result())
                    tally.labels.append(label)
                except NoAnswer as skip:
                    tally.skipped[skip.reason] += 1
                    last_skip = str(skip)
                advance(1)
                if tally.is_mostly_skipped and tally.skipped.total() >= FAIR_TRY:
                    break
        finally:
            pool.shutdown(wait=False, cancel_futures=True)
    if tally.is_mostly_skipped:
        skipped, asked = tally.skipped.total(), tally.skipped.total() + len(tally.labels)
        raise RunError(
            f"{labeller.name} gave no usable answer for {skipped:,} of {asked:,} documents. "
            f"For the last, {last_skip}. Use a model that follows instructions, or a plainer rubric."
        )
    return tally


def _in_order(
    pool: ThreadPoolExecutor, labeller: Labeller, documents: Iterable[Document]
) -> Iterator[tuple[Document, Future]]:
    """Few answers are ahead of the file, so few are paid for twice after a stop."""
    asked: deque[tuple[Document, Future]] = deque()
    for document in documents:
        asked.append((document, pool.submit(labeller.label, document.text)))
        if len(asked) >= 2 * labeller.concurrency:
            yield asked.popleft()
    yield from asked
