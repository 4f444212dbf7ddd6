"""The format of ablation.json, and the comparison that fills it."""

import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pydantic
from upath import UPath

from core.formats.manifest import StoredRecord, TokenizerInfo
from core.formats.report import BenchmarkFound, Report
from training.ablation.intervals import CONFIDENCE, Difference, Mean, mean_over_seeds, paired_difference
from training.ablation.scores import HeldOut, Scores
from training.accounts.record import StageRecord
from training.data.lineage import unique_tokens
from training.launch.job import Job


class Arm(pydantic.BaseModel):
    name: str
    records: int
    documents: int
    unique_tokens: int
    epochs: float
    skipped_steps: list[int]  # by seed
    diverged_seeds: list[int] = []  # whose models predict text no better than guessing
    same_data_as: str | None = None  # an earlier arm
    overlap: list[BenchmarkFound]  # what was taken out of its data


class Result(pydantic.BaseModel):
    data: str
    metric: str
    counts: dict[str, int]  # as `crawlmill eval` gives them
    chance: float | None
    above_chance: list[str]  # the arms that are shown to beat guessing
    arms: dict[str, Mean]
    differences: dict[str, Difference]  # of each later arm, less the first


class Ablation(StoredRecord):
    file_name = "ablation.json"

    format_version: int = 1
    inputs: list[str]
    tokenizer: TokenizerInfo | None
    parameters: int
    tokens: int  # of each model's schedule
    settings: dict[str, Any]  # of the first model; the others differ in the seed
    seeds: list[int]
    confidence: float = CONFIDENCE
    arms: list[Arm]
    results: list[Result]


def compare(held_out: Sequence[HeldOut], scores: Mapping[str, Sequence[Sequence[Scores]]]) -> list[Result]:
    """`scores` is by arm, file and seed. The first arm is the baseline."""
    baseline, *others = scores
    measured = [(n, metric) for n, seeds in enumerate(scores[baseline]) for metric in seeds[0].metrics]
    comparisons, results = len(others) * len(measured), []
    for n, metric in measured:
        first = scores[baseline][n][0]
        weights = [weight for _, weight in first.metrics[metric]]  # equal, as the tokenizer is
        amounts = {arm: np.array([one.metrics[metric] for one in scores[arm][n]])[:, :, 0] for arm in scores}
        differences = {
            arm: paired_difference(amounts[arm], amounts[baseline], weights, comparisons) for arm in others
        }
        chance = held_out[n].chance(metric)
        leads = {
            arm: paired_difference(own, np.full_like(own, chance), weights, comparisons)
            for arm, own in amounts.items()
            if chance
        }
        results.append(
            Result(
                data=held_out[n].task.name,
                metric=metric,
                counts=first.counts,
                chance=chance,
                above_chance=[arm for arm, lead in leads.items() if lead.value > 0 and not lead.noise],
                arms={arm: mean_over_seeds(own, weights) for arm, own in amounts.items()},
                differences=differences,
            )
        )
    return results


def describe(corpora: Mapping[str, Path], jobs: Mapping[str, list[Job]], results: list[Result]) -> Ablation:
    """`jobs` have finished, and are by arm and seed."""
    reports = {name: Report.load(UPath(folder)) for name, folder in corpora.items()}
    twins = same_data(jobs)
    arms = [
        Arm(
            name=name,
            records=report.records,
            documents=report.documents,
            unique_tokens=unique_tokens(corpora[name]),
            epochs=jobs[name][0].data[0].epochs,
            skipped_steps=[_finished(job).skipped_steps for job in jobs[name]],
            diverged_seeds=_diverged(name, jobs[name], results),
            same_data_as=twins.get(name),
            overlap=report.contamination.benchmarks if report.contamination else [],
        )
        for name, report in reports.items()
    ]
    report, seeds = reports[arms[0].name], jobs[arms[0].name]
    return Ablation(
        inputs=report.inputs,
        tokenizer=report.tokenizer,
        parameters=seeds[0].shape.parameters,
        tokens=seeds[0].schedule.amount(),
        settings=_finished(seeds[0]).settings,
        seeds=[job.settings.seed for job in seeds],
        arms=arms,
        results=results,
    )


def same_data(jobs: Mapping[str, list[Job]]) -> dict[str, str]:
    """For each arm that repeats an earlier one's shards, that arm."""
    first: dict[str, str] = {}
    earliest = {name: first.setdefault(own[0].data[0].fingerprint, name) for name, own in jobs.items()}
    return {name: other for name, other in earliest.items() if other != name}


def _diverged(arm: str, jobs: list[Job], results: list[Result]) -> list[int]:
    """A small corpus has no validation split. But guessing costs at most a token's bits for each byte."""
    bits = [result.arms[arm].by_seed for result in results if result.metric == "bits_per_byte"]
    return [
        job.settings.seed
        for place, job in enumerate(jobs)
        if job.is_no_better_than_guessing()
        or any(own[place] > math.log2(job.shape.vocab_size) for own in bits)
    ]


def _finished(job: Job) -> StageRecord:
    record = job.finished_record()
    assert record
    return record.stages[-1]
