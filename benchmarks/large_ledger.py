"""A run folder with millions of made-up records, written by the pipeline's own last phases."""

from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor, as_completed
from dataclasses import replace
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from core import storage
from core.formats.manifest import fingerprint
from pipeline.curate import curate
from pipeline.dedup.lines import REMOVED_LINES
from pipeline.insights.build import write_insights
from pipeline.insights.rules import Rule, rules_of
from pipeline.ledger.finish import finish
from pipeline.ledger.summary import stage_yields
from pipeline.ledger.tables import write_tables
from pipeline.recipes.recipe import load_recipe
from pipeline.sample.mirror import write_mirror
from pipeline.steps.job import Job
from pipeline.steps.parts import Corpus, Part
from pipeline.steps.plan import document_id, make_plan
from pipeline.tasks.attempt import Attempt, Phase, Task
from pipeline.tasks.phases import Outcome, Phases, numbered
from pipeline.tasks.pieces import Piece, read_whole, write_piece

PART_RECORDS = 33_334  # about one file of Common Crawl's
LANGUAGES, SITES, TEXT_CHARACTERS = 176, 5_000_000, 2000


def build(folder: Path, records: int) -> dict[str, float]:
    """Writes folder/run, with the columns and rules of `llama3`. Gives each phase's CPU seconds."""
    write_mirror(folder / "mirror")
    small = storage.locate(folder / "sample")
    recipe = load_recipe("llama3", {"language.model": "py3langid"}, skip=["tokenize"], offline=True)
    plan = make_plan(["latest"], small, recipe.read, workers=1, mirror=str(folder / "mirror"), offline=True)
    job = Job.prepare(small, recipe, plan, offline=True, max_failed_files=0)
    with job.claimed() as lease:
        report = curate(job, lease)
    paths = (str(path.relative_to(small)) for path in small.glob("work/phases/filter-*/*.rows.arrows"))
    schemas = (read_whole(small, Piece(path=path, rows=0, bytes=0, tokens=0)).schema for path in paths)
    schema = max(schemas, key=len)  # the last pass's

    job = replace(job, root=storage.locate(folder / "run"))
    phases, state = Phases(job.root, _on_every_core), fingerprint(records)
    starts = list(range(0, records, PART_RECORDS))
    tasks = numbered([(n, min(PART_RECORDS, records - start)) for n, start in enumerate(starts)])
    pieces = phases.run("make up", state, _make_up_part, (schema, rules_of(job.stages)), tasks)
    parts = [Part(piece, "made up", start) for piece, start in zip(pieces, starts, strict=True)]
    corpus = Corpus(parts, [_file_key(n) for n in range(len(parts))], starts, state)
    written, tally = write_tables(phases, state, corpus, None, [])
    files = write_insights(phases, state, corpus, written, job.stages, recipe.monitor, 1)
    stages = stage_yields(job, records, tally, {})
    totals = {"records": records, "documents": stages[-1].kept, "stages": stages, "files": len(parts)}
    files += [file for part in written for file in part.files]
    finish(job, report.model_copy(update=totals), files, None)
    return dict(phases.phase_seconds)


def _on_every_core(phase: Phase, tasks: Sequence[Task], finished: Callable[[Task, Outcome], None]) -> None:
    with ProcessPoolExecutor(mp_context=get_context("spawn")) as pool:
        futures = {pool.submit(phase.attempt, task): task for task in tasks}
        for future in as_completed(futures):
            finished(futures[future], future.result())


def _file_key(number: int) -> str:
    return f"{number:016x}"


def _make_up_part(attempt: Attempt, shared: tuple[pa.Schema, list[Rule]], item: tuple[int, int]) -> Piece:
    (schema, rules), (number, count) = shared, item
    draw = np.random.default_rng(number)
    ids = pa.array([document_id(_file_key(number), position) for position in range(count)])
    sites = np.where(draw.random(count) < 0.1, 0, SITES ** draw.random(count)).astype(int)  # one has a tenth
    stages, reasons, columns = _fates(draw, schema, rules, count)
    kept, duplicate = pc.is_null(reasons), pc.equal(reasons, "near_duplicate").fill_null(False)
    words = " ".join(f"word{n}" for n in draw.integers(1000, size=TEXT_CHARACTERS))[:TEXT_CHARACTERS]
    texts = pc.binary_join_element_wise(ids, words, " ")
    columns |= {
        "id": ids,
        "url": [f"https://site-{site}.test/some/path/{draw.bytes(12).hex()}" for site in sites],
        "source": ["made up"] * count,
        "position": np.arange(count),
        "offset": np.arange(count) * 30_000,
        "stage": stages,
        "reason": reasons,
        "size": draw.integers(5_000, 400_000, count),
        "text_bytes": draw.integers(200, 20_000, count),
        "language": [f"l{n}" for n in (LANGUAGES ** draw.random(count) ** 2).astype(int)],
        "domain": draw.choice(["general", "code", "math"], count, p=[0.9, 0.08, 0.02]),
        "twin": pc.if_else(
            duplicate, ids.filter(kept).take(draw.integers(kept.true_count, size=count)), None
        ),
        "text": pc.if_else(kept, texts, None),
        "excerpt": pc.if_else(kept, None, texts),
        REMOVED_LINES: [
            [(f"line {number} {n}", int(site) + 7)] if n < 600 else None for n, site in enumerate(sites)
        ],
    }
    arrays = [
        pa.array(columns[f.name], f.type) if f.name in columns else pa.nulls(count, f.type) for f in schema
    ]
    return write_piece(attempt, "rows", pa.table(arrays, schema=schema).to_batches(512))


def _fates(
    draw: np.random.Generator, schema: pa.Schema, rules: list[Rule], count: int
) -> tuple[pa.Array, pa.Array, dict]:
    """A fifth are duplicates. Measures spread widely, which makes the histograms and the sample large."""
    stages, reasons = np.full(count, None), np.full(count, None)
    duplicate = draw.random(count) < 0.2
    stages[duplicate], reasons[duplicate] = "minhash", "near_duplicate"
    measures: dict[str, pa.Array] = {}
    for rule in rules:
        name = rule.reason.measure
        if name not in measures:
            middle = (rule.threshold or 0.5) * (4 if rule.reason.drops_if == "<" else 0.25)
            values = np.minimum(draw.lognormal(np.log(middle), 0.7, count), rule.highest or np.inf)
            unreached = np.not_equal(stages, None) & (stages != rule.stage)
            measures[name] = pa.array(values, mask=unreached).cast(schema.field(name).type, safe=False)
        broken = rule.reason.breaks(measures[name].to_numpy(zero_copy_only=False), rule.threshold)
        broken &= np.equal(stages, None)
        stages[broken], reasons[broken] = rule.stage, rule.reason.name
    return pa.array(stages, pa.string()), pa.array(reasons, pa.string()), measures
