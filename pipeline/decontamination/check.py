"""Search a finished dataset for benchmarks' items: its documents, and the text that its tokens spell."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from upath import UPath

from core.errors import RunError
from core.formats.ledger import DOCUMENTS
from core.formats.manifest import StoredFile
from core.formats.shards import SPLITS
from pipeline.decontamination.findings import Findings
from pipeline.decontamination.matcher import Benchmarks
from pipeline.mixing.tokenizing import PackedTokenizer

BATCH_ROWS = 128
ITEMS_NAMED = 5


def folder_of(path: str) -> str:
    return path.partition("/")[0]


def dataset_files(files: Iterable[StoredFile]) -> list[str]:
    return sorted(file.path for file in files if folder_of(file.path) in (DOCUMENTS, *SPLITS.values()))


@dataclass(frozen=True)
class Check:
    benchmarks: Benchmarks
    tokenizer: PackedTokenizer | None
    common_ngrams: list[str]
    spared_files: frozenset[str] = frozenset()  # the starts of the ids of documents that may hold items

    def search(self, root: UPath, path: str) -> Findings:
        matcher, findings = self.benchmarks.matcher, Findings()
        ignored = np.array([int(ngram, 16) for ngram in self.common_ngrams], np.uint64)
        for ids, texts in self._batches(root, path):
            judged = [id_.partition("-")[0] not in self.spared_files for id_ in ids]
            findings.documents += sum(judged)
            for row, matches in matcher.search(texts, ignored).items():
                if judged[row]:
                    findings.add(ids[row], matcher.items(matches))
        return findings

    def _batches(self, root: UPath, path: str) -> Iterator[tuple[list[str], pa.StringArray]]:
        try:
            with (root / path).open("rb") as stream:
                if folder_of(path) == DOCUMENTS:
                    file = pq.ParquetFile(stream)
                    for batch in file.iter_batches(BATCH_ROWS, columns=["id", "text"], use_threads=False):
                        yield batch["id"].to_pylist(), batch["text"]
                    return
                shard = pa.ipc.open_file(stream)
                for batch in map(shard.get_batch, range(shard.num_record_batches)):
                    for first in range(0, len(batch), BATCH_ROWS):
                        rows = batch[first : first + BATCH_ROWS]
                        yield rows["id"].to_pylist(), self._decoded(rows["input_ids"])
        except (pa.ArrowInvalid, FileNotFoundError) as error:
            raise RunError(f"{root / path} cannot be read ({error}). Copy it again.") from None

    def _decoded(self, input_ids: pa.ListArray) -> pa.StringArray:
        """Without the end-of-text token, whose name would join the last word."""
        assert self.tokenizer
        decode = self.tokenizer.unpack().decode
        return pa.array([decode(row.values.to_numpy()[:-1].tolist()) for row in input_ids], pa.string())


def by_folder(paths: list[str], found: list[Findings]) -> dict[str, Findings]:
    pairs = list(zip(map(folder_of, paths), found, strict=True))
    return {name: Findings.total(own for folder, own in pairs if folder == name) for name in dict(pairs)}


def leftovers(folders: dict[str, Findings]) -> str:
    """In words, or "" if there are none."""
    whole = Findings.total(folders.values())
    if not whole.items:
        return ""
    places = ", ".join(f"{name}/" for name, own in folders.items() if own.items)
    named = ", ".join(f"{item} in {whole.examples[item][0]}" for item in sorted(whole.items)[:ITEMS_NAMED])
    return f"{len(whole.items):,} benchmark item(s) are in {places}, such as {named}"
