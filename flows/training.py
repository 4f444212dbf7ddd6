"""The flow from crawl to model: curation's tasks, the preflights, and a task for each training stage."""

import dataclasses
import functools
import signal
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import prefect

from core.console import say
from core.formats.manifest import Manifest
from core.signals import handled_by
from flows.curation import as_task, quiet_console, sigterm_interrupts
from flows.reservation.layout import Layout, training_nodes
from flows.reservation.ray_crew import RayCrew
from flows.reservation.shared_folders import SharedFolders
from flows.reservation.survey import live_nodes, survey
from training.config.settings import PretrainSettings
from training.launch.inputs import annealing_data, local_path
from training.launch.job import Job
from training.launch.preflight import Request, preflight
from training.launch.progress import outcome
from training.launch.supervisor import supervise_crew

ECHO_SECONDS = 2.0  # `timeout` and make pass on a signal that their whole group got too


def run_flow(
    curate: Callable[[], None], stages: Sequence[Request], check_services: Callable[[], None]
) -> Path:
    """Gives the last model's folder. Each stage after the first starts from the model before it."""

    @prefect.flow(name="crawlmill-train", persist_result=False)
    def training(out: str, stage_names: list[str]) -> Path:
        """The parameters are for the people who read Prefect's UI."""
        with sigterm_interrupts():
            folders, stop = _shared_folders(stages), threading.Event()
            layout = lay_out(stages[0].ranks, folders, check_services)
            curate()
            jobs = as_task("preflight", lambda: _preflights(stages, layout))
            with RayCrew(layout, jobs[0].threads, folders, say, stop, check_services) as crew:
                for job in jobs:
                    as_task(job.settings.stage, functools.partial(train_job, job, crew, stop))
            return jobs[-1].model_folder

    with quiet_console():
        return training(stages[0].data, [request.stage for request in stages])


def _shared_folders(stages: Sequence[Request]) -> SharedFolders:
    """Chat files are not among them: the preflight encodes those into the stage's folder."""
    written = [local_path(name, "--out") for name in (stages[0].data, *(request.out for request in stages))]
    first = stages[0].settings
    annealing = first.anneal.data if isinstance(first, PretrainSettings) and first.anneal else None
    read = [annealing_data(annealing)[0] / Manifest.file_name] if annealing else []
    return SharedFolders(written, read)


def lay_out(ranks: int | None, folders: SharedFolders, check_services: Callable[[], None]) -> Layout:
    nodes = live_nodes()
    chosen = training_nodes(nodes)
    layout = Layout.of(survey(chosen, folders, check_services), ranks)
    gpus = sum(node.gpus for node in chosen)
    if gpus and layout.hardware.kind == "cpu":
        say(f"Ray lists {gpus} GPU(s), but torch finds no CUDA there and will use the CPU.")
    if others := sum(node.gpus for node in nodes) - gpus:
        say(f"Training leaves out {others} GPU(s) of another type than {layout.hardware.name}.")
    return layout


def _preflights(stages: Sequence[Request], layout: Layout) -> list[Job]:
    jobs: list[Job] = []
    for request in stages:
        placed = dataclasses.replace(request, ranks=layout.ranks)
        jobs.append(preflight(placed, layout.hardware, start_from=jobs[-1] if jobs else None))
        say("\n".join(jobs[-1].summary))
    return jobs


def train_job(job: Job, crew: RayCrew, stop: threading.Event) -> None:
    if finished := job.nothing_to_do():
        say(finished)
        return
    say(f"Training into {job.out}...")
    with _interrupts_set(stop):
        say(outcome(supervise_crew(job, crew, say, stop)))
    if stop.is_set():  # even if this stage has just finished, the next must not start
        raise KeyboardInterrupt


@contextmanager
def _interrupts_set(stop: threading.Event) -> Iterator[None]:
    """Ctrl-C or SIGTERM asks for a checkpoint, and another ends the wait."""
    times: list[float] = []

    def note(*_: object) -> None:
        stop.set()
        times.append(time.monotonic())
        if times[-1] - times[0] > ECHO_SECONDS:
            raise KeyboardInterrupt

    with handled_by(note, signal.SIGINT, signal.SIGTERM):
        yield
