"""Drop the documents that an earlier run kept, or that another dataset has."""

import functools
import math
from collections.abc import Iterator, Sequence
from typing import Annotated, Any, Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import BeforeValidator, Field

from core.config import Settings, listed
from core.formats.monitor import INCREMENTAL_DEDUP
from core.hashing import hash_strings, scramble
from pipeline.dedup.corpus_stage import CorpusStage, decided
from pipeline.dedup.minhash import MinHash, MinHashSettings
from pipeline.dedup.urls import page_hashes
from pipeline.incremental.index import Segment
from pipeline.stage import Outcome, Reason
from pipeline.steps.plan import document_id

Kind = Literal["exact", "minhash", "url"]
KINDS: tuple[Kind, ...] = ("exact", "minhash", "url")  # in the order of the reasons
# Part of the index's format, like the salts: stored keys must meet new ones.
STORED_MINHASH = MinHashSettings(ngram=5, bands=14, rows=8, fold_numbers=False, seed=0)
EXACT_SALT, URL_SALT = 1001, 1002
SEGMENT_FILES_IN_A_TASK = 32


def _lower_case_list(value: Any) -> Any:
    values = listed(value)
    return [str(one).lower() for one in values] if isinstance(values, list) else values


class IncrementalSettings(Settings):
    match: Annotated[list[Kind], BeforeValidator(_lower_case_list)] = Field(
        list(KINDS), description="what counts as seen: the same text, nearly the same text, the same URL"
    )


class IncrementalDedup(CorpusStage[IncrementalSettings]):
    name = INCREMENTAL_DEDUP
    settings_type = IncrementalSettings
    reasons = (
        Reason("seen_text", "the index has a document with this text", setting="match"),
        Reason("seen_near_duplicate", "the index has a document with nearly this text", setting="match"),
        Reason("seen_url", "the index has a document with this URL", setting="match"),
    )
    looks_outside = True
    segments: Sequence[Segment] = ()

    def consult(self, segments: Sequence[Segment]) -> None:
        self.segments = segments
        files = sum(len(segment.first_keys) for segment in segments)
        self.fewest_partitions = max(1, math.ceil(files / SEGMENT_FILES_IN_A_TASK))

    def keys(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        """Of every kind, whatever `match` says: they also become this run's segment."""
        bands = MinHash(STORED_MINHASH).keys(batch)
        named = batch.select(["doc", "url"]).filter(pc.not_equal(batch["url"].fill_null(""), ""))
        keys = [
            scramble(hash_strings(batch["text"]), EXACT_SALT),
            bands["key"].to_numpy(),
            scramble(page_hashes(named["url"]), URL_SALT),
        ]
        docs = pa.concat_arrays([batch["doc"], bands["doc"], named["doc"]])
        kinds = np.repeat(np.arange(len(KINDS), dtype=np.int8), [len(own) for own in keys])
        return pa.record_batch({"key": np.concatenate(keys), "doc": docs, "kind": kinds})

    def decide(self, keys: pa.RecordBatchReader) -> Iterator[pa.RecordBatch]:
        """A merge with each segment's sorted keys. A key is settled by the oldest segment that has it."""
        wanted = pa.array([KINDS.index(kind) for kind in self.settings.match], pa.int8())
        own = keys.read_all().filter(pc.field("kind").isin(wanted)).sort_by("key").combine_chunks()
        if not len(own):
            return
        hashes, unsettled = own["key"].to_numpy(), np.ones(len(own), bool)
        for number, segment in enumerate(self.segments):
            for group in segment.groups(int(hashes[0]), int(hashes[-1])):
                stored = group["key"].to_numpy()
                rows = np.arange(
                    np.searchsorted(hashes, stored[0]), np.searchsorted(hashes, stored[-1], "right")
                )
                places = np.searchsorted(stored, hashes[rows])
                found = (stored[places] == hashes[rows]) & unsettled[rows]
                unsettled[rows[found]] = False
                matches = own.select(["doc", "kind"]).take(rows[found])
                matches = matches.append_column("segment", pa.array(np.full(len(matches), number, np.int32)))
                yield from matches.append_column("their_doc", group["doc"].take(places[found])).to_batches()

    def apply_decisions(self, batch: pa.RecordBatch, decisions: pa.Table | None) -> Outcome:
        if decisions is not None:  # of a document's several, `decided` takes the first
            decisions = decisions.sort_by([(name, "ascending") for name in ("kind", "segment", "their_doc")])
        numbers = decided(batch, decisions, "segment", pa.int32())
        docs = decided(batch, decisions, "their_doc", pa.int64())
        twins = [
            None if number is None else _id_in(self.segments[number], doc)
            for number, doc in zip(numbers.to_pylist(), docs.to_pylist(), strict=True)
        ]
        runs = pa.array([segment.run for segment in self.segments], pa.string())
        names = pa.array([reason.name for reason in self.reasons])
        return Outcome(
            names.take(decided(batch, decisions, "kind", pa.int8())),
            {"twin": pa.array(twins, pa.string()), "twin_run": runs.take(numbers)},
        )


def _id_in(segment: Segment, doc: int) -> str:
    keys, starts = _files(segment)
    file = int(np.searchsorted(starts, doc, side="right")) - 1
    return document_id(keys[file].as_py(), doc - starts[file])


@functools.cache  # under 3 MB for a whole snapshot
def _files(segment: Segment) -> tuple[pa.Array, np.ndarray]:
    table = segment.files()
    return table["key"].combine_chunks(), table["first_doc"].to_numpy()
