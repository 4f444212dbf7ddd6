"""Drop the documents that hold a benchmark's item, or cut the item out of them."""

from typing import Annotated, Literal

import numpy as np
import pyarrow as pa
from pydantic import BeforeValidator, Field, StringConstraints

from core.config import Settings, listed
from pipeline.decontamination.cutting import MAX_PIECES, MIN_PIECE, joined, pieces_between
from pipeline.decontamination.files import find_benchmarks
from pipeline.decontamination.kernels import NGRAM
from pipeline.decontamination.matcher import MIN_WORDS, Benchmarks, Matches
from pipeline.dedup.corpus_stage import CorpusStage
from pipeline.stage import Outcome, Reason, Stage

ITEMS = "decontaminate_items"
Names = Annotated[
    list[Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]], BeforeValidator(listed)
]


class DecontaminateSettings(Settings):
    benchmarks: Names = Field([], description="The benchmarks' files, or folders of them")
    fields: Names = Field([], description="The fields with an item's text, in place of the usual ones")
    action: Literal["drop", "cut"] = Field("drop", description="Drop the document, or cut the match out")
    min_words: int = Field(
        MIN_WORDS,
        ge=4,
        le=NGRAM,
        description="A question under 13 words is matched whole, if it has this many",
    )
    max_documents: int | None = Field(
        None, ge=1, description="Ignore a 13-gram that is in more documents. GPT-3 took 10"
    )


class Decontaminate(Stage[DecontaminateSettings]):
    name = "decontaminate"
    settings_type = DecontaminateSettings
    reasons = (
        Reason("benchmark_overlap", "it holds a benchmark's item"),
        Reason("too_many_pieces", f"cutting out benchmarks' items leaves over {MAX_PIECES} pieces"),
        Reason("nothing_left", f"cutting out benchmarks' items leaves no piece of {MIN_PIECE} characters"),
    )

    def __new__(cls, settings: DecontaminateSettings | None = None, offline: bool = False) -> "Decontaminate":
        """Only counting documents needs passes of its own over the corpus."""
        counts = settings and settings.benchmarks and settings.max_documents
        return super().__new__(CountingDecontaminate if counts else cls)

    def __init__(self, settings: DecontaminateSettings, offline: bool = False) -> None:
        super().__init__(settings, offline)
        self.files = find_benchmarks(settings.benchmarks)
        self.benchmarks = Benchmarks(tuple(self.files), tuple(settings.fields), settings.min_words)
        if self.files:
            self.benchmarks.matcher  # noqa: B018  (a fault anywhere in a file shows now)

    def apply(self, batch: pa.RecordBatch) -> Outcome:
        if not self.files:
            return Outcome(
                pa.nulls(len(batch), pa.string()), {}, pa.repeat("no_benchmarks_named", len(batch))
            )
        return self.judge(batch)

    def judge(self, batch: pa.RecordBatch, ignored: np.ndarray | None = None) -> Outcome:
        """`ignored` holds the hashes of the 13-grams that do not count."""
        matcher, cuts = self.benchmarks.matcher, self.settings.action == "cut"
        reasons: list[str | None] = [None] * len(batch)
        items: list[list[str] | None] = [None] * len(batch)
        rewritten: dict[int, tuple[str, str]] = {}
        for row, matches in matcher.search(batch["text"], ignored).items():
            items[row], reasons[row] = matcher.items(matches), "benchmark_overlap"
            if cuts:
                text, kinds = batch["text"][row].as_py(), batch["line_kinds"][row].as_py()
                reasons[row], rewritten[row] = self._cut(text, kinds, matches, ignored)
        columns = {ITEMS: pa.array(items, pa.list_(pa.string()))}
        for n, name in enumerate(("text", "line_kinds") if cuts else ()):
            columns[name] = _replaced(batch[name], {row: both[n] for row, both in rewritten.items()})
        return Outcome(pa.array(reasons, pa.string()), columns)

    def _cut(
        self, text: str, kinds: str, matches: Matches, ignored: np.ndarray | None
    ) -> tuple[str | None, tuple[str, str]]:
        pieces = pieces_between(text, matches)
        if len(pieces) > MAX_PIECES:
            return "too_many_pieces", (text, kinds)
        text, kinds = joined(text, kinds, pieces)
        # Two pieces may join into a match.
        if self.benchmarks.matcher.search(pa.array([text]), ignored):
            return "benchmark_overlap", (text, kinds)
        return None if text else "nothing_left", (text, kinds)


def _replaced(column: pa.StringArray, new: dict[int, str]) -> pa.StringArray:
    if not new:
        return column
    return pa.array([new.get(row, old) for row, old in enumerate(column.to_pylist())], pa.string())


class CountingDecontaminate(Decontaminate, CorpusStage[DecontaminateSettings]):
    """With GPT-3's rule that a 13-gram in many documents is a common phrase. Only matches are keys."""

    rewrites_text = True

    def keys(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        matcher = self.benchmarks.matcher
        found = {row: np.unique(own.runs) for row, own in matcher.search(batch["text"]).items()}
        docs = np.repeat(batch["doc"].to_numpy()[list(found)], [len(runs) for runs in found.values()])
        runs = np.concatenate([np.empty(0, np.int32), *found.values()])
        return pa.record_batch({"key": matcher.hashes(runs), "doc": docs})

    def decision_query(self) -> str:
        return f"""
            SELECT doc, key AS ngram FROM keys
            WHERE key IN (SELECT key FROM keys GROUP BY key HAVING count(*) > {self.settings.max_documents})
        """

    def apply_decisions(self, batch: pa.RecordBatch, decisions: pa.Table | None) -> Outcome:
        return self.judge(batch, None if decisions is None else decisions["ngram"].to_numpy())
