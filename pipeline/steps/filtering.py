"""Take the corpus through the recipe's stages, in as few passes over the text as their order allows."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import chain, groupby

import pyarrow as pa
import pyarrow.compute as pc
from upath import UPath

from core.formats.manifest import fingerprint
from pipeline.dedup.corpus_stage import CorpusStage, SummaryStage
from pipeline.stage import Outcome, Stage
from pipeline.steps.parts import Casualty, Corpus, Part, id_of
from pipeline.steps.rows import alive, apply_stages, on_survivors, unspared
from pipeline.steps.summing import summarize, summed
from pipeline.tasks.attempt import Attempt
from pipeline.tasks.exchange import even_starts, exchange
from pipeline.tasks.phases import Phases, numbered
from pipeline.tasks.pieces import Piece, read_batches, read_table, write_piece

KEY_PARTITION_BYTES = 128 << 20
DECISION_PARTITION_BYTES = 8 << 20  # each of its parts reads it whole


def filter_corpus(
    phases: Phases, corpus: Corpus, stages: list[Stage], fingerprints: dict[str, str]
) -> Corpus:
    """Corpus-wide stages only decide. Their decisions are applied in the next per-document pass."""
    waiting: list[Stage] = []
    for kind, grouped in groupby(stages, key=_kind_of_pass):
        neighbours = list(grouped)
        if kind == "corpus":
            corpus = _decide_neighbours(phases, corpus, neighbours, fingerprints)  # type: ignore[arg-type]
            waiting = neighbours
        else:
            corpus, waiting = _apply(phases, corpus, waiting + neighbours, fingerprints), []
    return _apply(phases, corpus, waiting, fingerprints) if waiting else corpus


def _kind_of_pass(stage: Stage) -> str:
    """Work for CPUs would leave the GPUs idle, so it does not share a pass with a neural network."""
    return "corpus" if isinstance(stage, CorpusStage) else "network" if stage.runs_network else "plain"


def _decide_neighbours(
    phases: Phases, corpus: Corpus, stages: list[CorpusStage], fingerprints: dict[str, str]
) -> Corpus:
    """Each decides on what those before it leave. What other runs hold is found by the unchanged text."""
    decided: list[CorpusStage] = []
    for stage in _deciding_order(stages):
        earlier = [other for other in decided if not (stage.looks_outside and other.reads_text_twice)]
        state = fingerprint(corpus.fingerprint, fingerprints[stage.name])
        corpus = _decide(phases, replace(corpus, fingerprint=state), stage, earlier)
        decided.append(stage)
    return corpus


def _deciding_order(stages: list[CorpusStage]) -> list[CorpusStage]:
    """The recipe's, but those that only drop documents go before any that rewrites text.

    So a line counts once per cluster. Those that read the text twice keep their order, and so meet the
    same text both times. What other runs hold goes last, or a site's new pages would keep its boilerplate.
    """
    first = next((n for n, stage in enumerate(stages) if stage.rewrites_text), len(stages))
    ordered = stages[:first] + sorted(stages[first:], key=lambda stage: stage.reads_text_twice)
    return sorted(ordered, key=lambda stage: stage.looks_outside)


@dataclass(frozen=True)
class Pass:
    """The stages that a task takes its part through, and what it needs to name a twin."""

    stages: list[Stage]
    file_keys: list[str]
    file_starts: list[int]

    def tables(self, attempt: Attempt, part: Part) -> Iterator[pa.Table]:
        stages = [
            _Decided(stage, self._decisions(attempt.root, part, stage), self.file_keys, self.file_starts)
            if isinstance(stage, CorpusStage)
            else stage
            for stage in self.stages
        ]
        for batch in part.batches_with_progress(attempt):
            yield apply_stages(attempt, batch, stages)

    def _decisions(self, root: UPath, part: Part, stage: CorpusStage) -> pa.Table | None:
        table = read_table(root, part.decisions[stage.name])
        if table is None or isinstance(stage, SummaryStage):
            return table
        return table.filter(_between(part.first_doc, part.first_doc + part.piece["rows"] - 1))


def _between(first: int, last: int) -> pc.Expression:
    return (pc.field("doc") >= first) & (pc.field("doc") <= last)


class _Decided(Stage):
    """A corpus-wide stage with one part's decisions, which makes it a per-document stage."""

    def __init__(
        self, stage: CorpusStage, decisions: pa.Table | None, file_keys: list[str], file_starts: list[int]
    ) -> None:
        self.name = stage.name  # type: ignore[misc]
        self.spared_sources = stage.spared_sources
        self.stage = stage
        self.decisions = decisions
        self.numbering = (file_keys, file_starts)

    def apply(self, batch: pa.RecordBatch) -> Outcome:
        if self.decisions is None or not len(batch):
            return self.stage.apply_decisions(batch, None)
        if isinstance(self.stage, SummaryStage):
            return self.stage.apply_decisions(batch, self.decisions)
        nearby = self.decisions.filter(_between(batch["doc"][0].as_py(), batch["doc"][-1].as_py()))
        return self.stage.apply_decisions(batch, self._with_twins_named(nearby) if len(nearby) else None)

    def _with_twins_named(self, decisions: pa.Table) -> pa.Table:
        if "twin" not in decisions.column_names:
            return decisions
        twins = decisions["twin"].combine_chunks().dictionary_encode()
        ids = pa.array([id_of(doc, *self.numbering) for doc in twins.dictionary.to_pylist()], pa.string())
        return decisions.drop_columns("twin").append_column("twin", ids.take(twins.indices))


def _apply(phases: Phases, corpus: Corpus, stages: list[Stage], fingerprints: dict[str, str]) -> Corpus:
    state = fingerprint(corpus.fingerprint, [fingerprints[stage.name] for stage in stages])
    shared = Pass(stages, corpus.file_keys, corpus.file_starts)
    network = _kind_of_pass(stages[-1]) == "network"
    title = "classify" if network else "filter"
    pieces = phases.run(title, state, _apply_to_part, shared, corpus.tasks(), runs_network=network)
    parts = [
        Part(piece, part.source, part.first_doc) for part, piece in zip(corpus.parts, pieces, strict=True)
    ]
    return replace(corpus, parts=parts, fingerprint=state)


def _apply_to_part(attempt: Attempt, stages: Pass, part: Part) -> Piece:
    return write_piece(attempt, "rows", (table.drop_columns("doc") for table in stages.tables(attempt, part)))


def _decide(phases: Phases, corpus: Corpus, stage: CorpusStage, earlier: list[CorpusStage]) -> Corpus:
    name, state = stage.name, corpus.fingerprint
    shared = (stage, Pass(list(earlier), corpus.file_keys, corpus.file_starts))
    emitted = phases.run(
        f"{name} keys", state, _emit_keys, shared, corpus.tasks(), runs_network=stage.runs_network
    )
    keys = [piece for piece, _ in emitted]
    corpus = replace(corpus.less([lost for _, lost in emitted]), keys={**corpus.keys, name: keys})
    if isinstance(stage, SummaryStage):
        of_parts = [summarize(phases, state, stage, keys)] * len(corpus.parts)
    else:
        every_key = keys + corpus.outside_keys.get(name, [])
        of_parts = _return(phases, corpus, name, decide_keys(phases, state, stage, every_key, corpus.records))
    parts = [
        replace(part, decisions={**part.decisions, name: own})
        for part, own in zip(corpus.parts, of_parts, strict=True)
    ]
    return replace(corpus, parts=parts)


def _return(phases: Phases, corpus: Corpus, name: str, decisions: list[Piece]) -> list[list[Piece]]:
    """For each part, pieces that hold the decisions about its documents."""
    step = math.ceil(len(corpus.parts) / _partitions(decisions, DECISION_PARTITION_BYTES))
    starts = [part.first_doc for part in corpus.parts[::step]]
    returned = exchange(phases, f"{name} return", corpus.fingerprint, decisions, "doc", starts)
    return [returned[n // step] for n in range(len(corpus.parts))]


def decide_keys(
    phases: Phases, state: str, stage: CorpusStage, keys: list[Piece], records: int
) -> list[Piece]:
    """Bring equal keys together, and give the stage's decisions."""
    name = stage.name
    starts = even_starts(max(_partitions(keys, KEY_PARTITION_BYTES), stage.fewest_partitions))
    partitions = exchange(phases, f"{name} exchange", state, keys, "key", starts)
    decisions = phases.run(f"{name} decide", state, _decide_partition, stage, numbered(partitions))
    if stage.combine:
        decisions = phases.run(f"{name} cluster", state, _combine, (stage, records), numbered([decisions]))
    return decisions


def _partitions(pieces: list[Piece], partition_bytes: int) -> int:
    return max(1, math.ceil(sum(piece["bytes"] for piece in pieces) / partition_bytes))


def _emit_keys(
    attempt: Attempt, shared: tuple[CorpusStage, Pass], part: Part
) -> tuple[Piece, list[Casualty]]:
    stage, earlier = shared
    casualties: list[Casualty] = []

    def keys(batch: pa.RecordBatch) -> pa.RecordBatch:
        with attempt.timing(stage.name):
            return on_survivors(attempt, stage.name, stage.keys, unspared(stage, alive(batch)), casualties)[1]

    batches = (batch for table in earlier.tables(attempt, part) for batch in table.to_batches())
    emitted = map(keys, batches)
    piece = write_piece(attempt, "keys", summed(emitted) if isinstance(stage, SummaryStage) else emitted)
    attempt.fates.clear()  # the pass that applies the earlier stages will count them
    return piece, casualties


def _decide_partition(attempt: Attempt, stage: CorpusStage, pieces: list[Piece]) -> Piece:
    batches = read_batches(attempt.root, pieces)
    first = next(batches, None)
    if first is None:
        return write_piece(attempt, "decisions", [])
    with attempt.timing(stage.name):
        keys = pa.RecordBatchReader.from_batches(first.schema, chain([first], batches))
        return write_piece(attempt, "decisions", stage.decide(keys))


def _combine(attempt: Attempt, shared: tuple[CorpusStage, int], pieces: list[Piece]) -> Piece:
    stage, records = shared
    assert stage.combine
    with attempt.timing(stage.name):
        return write_piece(attempt, "decisions", stage.combine(read_batches(attempt.root, pieces), records))
