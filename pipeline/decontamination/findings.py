"""What was found of each benchmark and item: the format of contamination.json."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Annotated, Literal

import pydantic

from core.formats.manifest import StoredRecord
from core.formats.report import BenchmarkFound, ItemFound
from pipeline.decontamination.matcher import Entry

EXAMPLES, MOST_FOUND = 3, 10

Counts = Annotated[Counter[str], pydantic.PlainSerializer(dict)]


class Findings(pydantic.BaseModel):
    """Counts over some documents. They grow with the benchmarks, and not with the corpus."""

    documents: int = 0  # that were looked at
    items: Counts = Counter()
    benchmarks: Counts = Counter()
    examples: dict[str, list[str]] = {}  # the smallest ids, by item

    def add(self, document: str, items: Sequence[str]) -> None:
        self.items.update(items)
        self.benchmarks.update({item.rpartition("#")[0] for item in items})
        for item in items:
            self._keep_examples(item, [document])

    @classmethod
    def total(cls, parts: Iterable["Findings"]) -> "Findings":
        whole = cls()
        for part in parts:
            whole.documents += part.documents
            whole.items.update(part.items)
            whole.benchmarks.update(part.benchmarks)
            for item, documents in part.examples.items():
                whole._keep_examples(item, documents)
        return whole

    def _keep_examples(self, item: str, documents: list[str]) -> None:
        self.examples[item] = sorted({*self.examples.get(item, ()), *documents})[:EXAMPLES]


class BenchmarkItems(pydantic.BaseModel):
    name: str
    items: int
    documents: int  # that hold any of them
    found: list[ItemFound]  # the most often found first
    uncheckable: list[int]  # too short to be told from ordinary text

    def summary(self) -> BenchmarkFound:
        return BenchmarkFound(
            name=self.name,
            items=self.items,
            items_found=len(self.found),
            items_uncheckable=len(self.uncheckable),
            documents=self.documents,
            most_found=self.found[:MOST_FOUND],
        )


class ContaminationReport(StoredRecord):
    file_name = "contamination.json"

    action: Literal["drop", "cut"]
    benchmarks: list[BenchmarkItems]
    common_ngrams: list[str]  # the hashes, in hex, of those that `max_documents` ignored


def by_benchmark(entries: Sequence[Entry], findings: Findings) -> list[BenchmarkItems]:
    benchmarks: dict[str, BenchmarkItems] = {}
    for entry in entries:
        if (name := entry.benchmark) not in benchmarks:
            documents = findings.benchmarks[name]
            benchmarks[name] = BenchmarkItems(
                name=name, items=0, documents=documents, found=[], uncheckable=[]
            )
        own = benchmarks[name]
        own.items += 1
        if not entry.checkable:
            own.uncheckable.append(entry.number)
        if count := findings.items[entry.name]:
            examples = findings.examples[entry.name]
            own.found.append(
                ItemFound(item=entry.number, start=entry.start, documents=count, examples=examples)
            )
    for own in benchmarks.values():
        own.found.sort(key=lambda item: -item.documents)
    return list(benchmarks.values())
