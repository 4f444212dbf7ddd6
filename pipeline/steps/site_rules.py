"""For the stage `robots`: read the crawl's captures of robots.txt into keys that will meet the pages'."""

from collections.abc import Iterator
from dataclasses import replace

import pyarrow as pa

from core.formats.manifest import fingerprint
from pipeline.opt_outs.captures import captures_in
from pipeline.opt_outs.robots import Robots
from pipeline.sources.records import InputFile
from pipeline.sources.settings import ReadSettings
from pipeline.steps.failures import Failures
from pipeline.steps.job import Job
from pipeline.steps.parts import Corpus
from pipeline.steps.reading import download_cap, file_tasks, in_batches, whole_records
from pipeline.tasks.attempt import Attempt
from pipeline.tasks.phases import Phases, numbered
from pipeline.tasks.pieces import Piece, read_batches, write_piece

PIECES_IN_A_TASK = 64


def with_site_rules(phases: Phases, corpus: Corpus, job: Job, failures: Failures) -> Corpus:
    stage = next((stage for stage in job.stages if isinstance(stage, Robots)), None)
    if stage is None:
        return corpus
    # Not of the list of files, so that a longer list reuses the work of a shorter.
    state = fingerprint(job.stage_fingerprints["read"], stage.version, stage.settings.agents)
    keys: list[Piece] = []
    if corpus.captures:
        starts = range(0, len(corpus.captures), PIECES_IN_A_TASK)
        tasks = numbered([corpus.captures[start : start + PIECES_IN_A_TASK] for start in starts])
        keys += phases.run(
            "robots in inputs", fingerprint(state, corpus.fingerprint), _from_pieces, stage, tasks
        )

    if files := job.plan.robots.files:
        failures.tried += len(files)
        failures.other_way_out = " With --skip robots, no file of robots.txt captures is read."
        shared, downloads = (stage, job.recipe.read), download_cap(job.plan, job.recipe.read)
        tasks = file_tasks(files)
        written = phases.run(
            "robots files", state, _from_file, shared, tasks, failures.note, downloads=downloads
        )
        failures.check()
        keys += filter(None, written)
        counts = {
            file.path: piece["rows"] if piece else 0 for file, piece in zip(files, written, strict=True)
        }
        lost = {path: count for path, count in counts.items() if path in failures.errors}
        for path, count in lost.items():
            failures.settle(path, count)
        if lost:  # decisions made without them must not be reused once they can be read
            corpus = replace(corpus, fingerprint=fingerprint(corpus.fingerprint, lost))
    return replace(corpus, outside_keys={**corpus.outside_keys, stage.name: keys})


def site_rules_notes(corpus: Corpus, job: Job) -> list[str]:
    """For the report."""
    if Robots.name not in corpus.outside_keys:
        return []
    captures = sum(piece["rows"] for piece in corpus.outside_keys[Robots.name])
    origins = "; ".join(["the inputs", *job.plan.robots.origins])
    return [f"robots consulted {captures:,} capture(s) of robots.txt and tdmrep.json, from: {origins}."]


def _from_pieces(attempt: Attempt, stage: Robots, pieces: list[Piece]) -> Piece:
    return _write_keys(attempt, stage, read_batches(attempt.root, pieces))


def _from_file(attempt: Attempt, shared: tuple[Robots, ReadSettings], file: InputFile) -> Piece:
    stage, settings = shared
    records = whole_records(attempt, file, settings)
    return _write_keys(attempt, stage, map(captures_in, in_batches(records)))


def _write_keys(attempt: Attempt, stage: Robots, captures: Iterator[pa.RecordBatch]) -> Piece:
    def keys(batch: pa.RecordBatch) -> pa.RecordBatch:
        attempt.advance(len(batch))
        return stage.capture_keys(batch)

    with attempt.timing(stage.name):
        return write_piece(attempt, "keys", map(keys, captures))
