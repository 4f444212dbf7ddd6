"""The ablation flow: curate with each recipe, train a model for each seed, score them all, and compare."""

import threading
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from typing import cast

from upath import UPath

from core import storage
from core.console import say
from core.errors import UsageError
from core.formats.manifest import Manifest
from core.formats.status import LEASE, OUTER_LEASE, WORK
from core.lease import Lease
from flows.ablation.request import AblationRequest
from flows.request import Request
from flows.services.connect import connected
from pipeline.ledger.finish import up_to_date
from pipeline.ledger.views import headline
from pipeline.mixing.merging import SourceRun
from pipeline.mixing.tokenizing import PackedTokenizer
from training.ablation.budget import with_equal_tokens
from training.ablation.page import PAGE_FILE, markdown
from training.ablation.report import Ablation, compare, describe, same_data
from training.ablation.scores import Scores, scores_of
from training.accounts.record import MODEL_FOLDER
from training.config.settings import PretrainSettings
from training.launch.hardware import cores
from training.launch.job import Job
from training.launch.preflight import preflight

Check = Callable[[], None]


def ablate(request: AblationRequest) -> Ablation:
    """Every step keeps its result in the folder, so a repeated call goes on where the last one stopped."""
    arms = list(request.arms.values())
    for arm in arms:
        arm.job()  # a missing model or a bad held-out file shows before any work
    with Lease(UPath(request.root / OUTER_LEASE)):
        say(f"Comparing {len(arms)} recipes on {arms[0].size}. Starting Ray and Prefect...")
        with connected(max(arms[0].call.workers or 0, cores())) as check_services:
            ablation = _run_flow(request, check_services)
        storage.write_bytes(UPath(request.root / PAGE_FILE), markdown(ablation).encode())
        storage.write_bytes(UPath(request.root / Ablation.file_name), ablation.to_json().encode())
    return ablation


def _run_flow(request: AblationRequest, check_services: Check) -> Ablation:
    import prefect  # here, as `connected` imports it while the services start

    from flows.curation import as_task, quiet_console, sigterm_interrupts

    @prefect.flow(name="crawlmill-ablate", persist_result=False)
    def ablation(out: str, recipes: list[str], seeds: list[int]) -> Ablation:
        """The parameters are for the people who read Prefect's UI."""
        with sigterm_interrupts(), ExitStack() as leases:
            tokenizer = None
            for name, arm in request.arms.items():
                tokenizer = _curate(name, replace(arm, inherited=tokenizer), leases, check_services)
            jobs = _train_all(request, check_services)
            scores = {name: as_task(f"score {name}", partial(_score, request, jobs[name])) for name in jobs}
            return describe(request.corpora, jobs, compare(request.held_out, scores))

    with quiet_console():
        return ablation(str(request.root), list(request.arms), list(request.seeds))


def _curate(name: str, arm: Request, leases: ExitStack, check_services: Check) -> PackedTokenizer | None:
    """The lease is held on, so that nobody replaces the shards under the models."""
    from flows.curation import run_phases
    from flows.yields import announce

    job = arm.job()
    report = up_to_date(job)
    if not report and any(job.root.parent.glob(f"seed-*/{MODEL_FOLDER}")):
        raise UsageError(
            f"{name} has trained on other data than these inputs, settings and --eval files give. "
            f"Repeat the first command, choose another --out, or delete {job.root.parent}."
        )
    lease = leases.enter_context(Lease(job.root / LEASE) if report else job.claimed())
    say(f"{job.root} is up to date." if report else f"Curating with {name}...")
    report = report or run_phases(job, lease, arm.call.workers, check_services)
    say(headline(report))
    announce(job, report)
    return SourceRun(job.root, Manifest.load(job.root), report).tokenizer()


def _train_all(request: AblationRequest, check_services: Check) -> dict[str, list[Job]]:
    """Every preflight passes before the first model trains. They train in turn, on one reservation."""
    from flows.curation import as_task
    from flows.reservation.ray_crew import RayCrew
    from flows.reservation.shared_folders import SharedFolders
    from flows.training import lay_out, train_job

    settings = with_equal_tokens(cast(PretrainSettings, request.training.settings), request.corpora)
    folders, stop = SharedFolders([request.root], []), threading.Event()
    layout = lay_out(request.training.ranks, folders, check_services)
    jobs = {
        name: [
            preflight(replace(training, ranks=layout.ranks), layout.hardware)
            for training in request.trainings(name, settings)
        ]
        for name in request.arms
    }
    if len(same_data(jobs)) == len(jobs) - 1:
        raise UsageError("all recipes gave the very same data, so there is nothing to compare. Change one.")
    for own in jobs.values():
        say("\n".join(own[0].summary))
    with RayCrew(layout, next(iter(jobs.values()))[0].threads, folders, say, stop, check_services) as crew:
        for name, own in jobs.items():
            for job in own:
                as_task(f"train {name}, seed {job.settings.seed}", partial(train_job, job, crew, stop))
    return jobs


def _score(request: AblationRequest, jobs: list[Job]) -> list[list[Scores]]:
    """By file and seed."""
    scores = []
    for held_out in request.held_out:
        say(f"Scoring the models in {jobs[0].out.parent} on {held_out.path}...")
        scores.append([scores_of(job.model_folder, held_out, job.out / WORK / "scores") for job in jobs])
    return scores
