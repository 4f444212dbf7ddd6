"""A whole run, phase by phase. The executor decides where the tasks run."""

import time
from datetime import UTC, datetime
from itertools import takewhile

from core import storage
from core.formats.insights import INSIGHTS
from core.formats.ledger import DOCUMENTS, INDEX, LEDGER
from core.formats.manifest import RESULT_FOLDERS, UNFINISHED_TAKEDOWN, FailedFile, StoredFile, fingerprint
from core.formats.report import Report, Timings
from core.formats.shards import ANNEALING, TRAIN, VALIDATION
from core.formats.status import WORK
from core.lease import Lease
from pipeline.decontamination.conclusion import conclude
from pipeline.dedup.corpus_stage import CorpusStage
from pipeline.incremental.segments import write_segment
from pipeline.insights.build import write_insights
from pipeline.ledger.alarms import with_alarms
from pipeline.ledger.finish import finish, publish
from pipeline.ledger.summary import group_yields, split_yield, stage_yields
from pipeline.ledger.tables import write_tables
from pipeline.mixing.fixed_tokenizer import fix
from pipeline.mixing.sharding import plan_mix, write_shards
from pipeline.mixing.tokenizing import tokenize, train_tokenizer
from pipeline.steps.failures import Failures
from pipeline.steps.filtering import filter_corpus
from pipeline.steps.job import Job
from pipeline.steps.parts import Corpus
from pipeline.steps.reading import read_files
from pipeline.steps.site_rules import site_rules_notes, with_site_rules
from pipeline.takedown.removal import without_listed
from pipeline.tasks.phases import Executor, Phases, run_here
from pipeline.tasks.progress import StatusBoard

PUBLISHING = f"{WORK}/publishing.json"  # whose files the result folders hold


def curate(job: Job, lease: Lease, executor: Executor = run_here) -> Report:
    """`lease` comes from `job.claimed()`."""
    with StatusBoard(job.root, job.first_status()) as board:
        return _curate(job, lease, Phases(job.root, executor, board, lease, job.recipe.read.hang_seconds))


def read_and_filter(job: Job, phases: Phases) -> tuple[Corpus, list[FailedFile]]:
    fingerprints = job.stage_fingerprints
    first = list(takewhile(lambda s: not (isinstance(s, CorpusStage) or s.runs_network), job.stages))
    first = [] if job.plan.split_reading else first
    done = fingerprint([fingerprints[name] for name in ("read", *(stage.name for stage in first))])
    failures = Failures(job.max_failed_files, len(job.plan.files))
    corpus = read_files(phases, job.plan, job.recipe.read, first, done, failures)
    corpus = with_site_rules(phases, corpus, job, failures)
    return filter_corpus(phases, corpus, job.stages[len(first) :], fingerprints), failures.files


def _curate(job: Job, lease: Lease, phases: Phases) -> Report:
    started = time.monotonic()
    (job.root / UNFINISHED_TAKEDOWN).unlink(missing_ok=True)  # this run will finish it
    corpus, failed = read_and_filter(job, phases)
    sampler, mixture, tokenized = job.sampler, None, []
    packed = job.tokenizer or (train_tokenizer(phases, corpus, sampler) if sampler else None)

    state = fingerprint(corpus.fingerprint, job.stage_fingerprints, packed and packed.checksums)
    lease.check()
    _clear_other_results(job, state)
    files: list[StoredFile] = []
    if sampler and packed:
        tokenized = tokenize(phases, corpus, packed)
        corpus = corpus.less([part["casualties"] for part in tokenized])
        if job.fixed_tokenizer and any(part["ids"]["rows"] for part in tokenized):
            fix(job.fixed_tokenizer, sampler.tokenize, packed)
        mixture = plan_mix(phases, state, sampler, tokenized)
        files += write_shards(phases, state, mixture, tokenized, packed.info)
        files += [publish(job.root, f"tokenizer/{name}", content) for name, content in packed.files.items()]
    written, tally = write_tables(phases, state, corpus, mixture, tokenized)
    files += [file for part in written for file in part.files]
    contamination, listing = conclude(job, phases, state, corpus, files, packed)
    files += listing
    files += write_insights(
        phases, state, corpus, written, job.stages, job.recipe.monitor, job.plan.excerpt_one_in
    )
    segment = None
    if job.index and job.index.own:
        segment = write_segment(phases, job.index.own, job.index.pins.run_key, corpus, written)

    stages = stage_yields(job, corpus.records, tally, phases.stage_seconds)
    report = Report(
        recipe=job.recipe.name,
        settings=job.recipe.resolved(),
        inputs=job.plan.inputs,
        files=len(job.plan.files),
        failed_files=failed,
        records=corpus.records,
        documents=stages[-1].kept,
        stages=stages,
        languages=tally.under("language"),
        domains=tally.under("domain"),
        mix=group_yields(mixture.quotas, tally, mixture.sampler.mix.max_epochs) if mixture else [],
        tokenizer=packed.info if packed else None,
        train=split_yield(files, TRAIN),
        validation=split_yield(files, VALIDATION),
        annealing=split_yield(files, ANNEALING),
        annealing_tokens=tally.under("annealing"),
        contamination=contamination,
        timings=Timings(
            wall_seconds=round(time.monotonic() - started, 3),
            cpu_seconds={phase: round(seconds, 3) for phase, seconds in phases.phase_seconds.items()},
            peak_worker_bytes=phases.peak_bytes,
        ),
        snapshot=job.plan.snapshot,
        segments_consulted=len(job.index.segments) if job.index else None,
        monitor=job.recipe.monitor,
        notes=site_rules_notes(corpus, job),
        finished=datetime.now(UTC),
    )
    lease.check()
    phases.sweep([DOCUMENTS, LEDGER, INSIGHTS, INDEX, TRAIN, VALIDATION, ANNEALING])
    report, files = without_listed(phases, report, files)
    report = with_alarms(job, report)
    if job.index and segment:
        job.index.point(job.root, job.plan, segment)
    finish(job, report, files, segment)
    return report


def _clear_other_results(job: Job, state: str) -> None:
    """Results have fixed names, so those of other settings must go before any of ours is reused."""
    if storage.read_json(job.root / PUBLISHING) != state:
        for folder in RESULT_FOLDERS:
            storage.remove(job.root / folder)
        storage.write_json(job.root / PUBLISHING, state)
