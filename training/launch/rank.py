"""The life of one rank's process, under our supervisor or under torchrun."""

import threading
import time
import traceback
from collections.abc import Callable
from contextlib import ExitStack
from multiprocessing.connection import Connection
from typing import Any

import torch

from core.errors import CrawlmillError, RunError
from core.full_disk import naming_a_full_disk
from core.signals import stop_on_signals
from training.accounts.journal import Journal
from training.accounts.trackers import open_trackers
from training.config.rl_settings import RlSettings
from training.launch.crew import Meeting, begin_child
from training.launch.folder import claimed
from training.launch.job import SECONDS_TO_START, Job
from training.launch.progress import Progress
from training.loop.run import Run, Watcher
from training.loop.saving.export import export
from training.loop.world import World, joined
from training.tuning.before_training import tuned


def train_under_torchrun(job: Job, say: Callable[[str], None]) -> None:
    """torchrun restarts the ranks. A hung one makes the others' collectives time out."""
    timeout = max(job.settings.hang_seconds, SECONDS_TO_START)
    with joined(job.hardware.kind, "env://", timeout) as world, ExitStack() as stack:
        if world.leads:
            stack.enter_context(claimed(job))
            Journal(job.out).begin_attempt(job.ranks, job.devices)
        if not train_rank(job, world, lambda kind, text: say(text) if kind == "say" else None):
            if world.leads:
                Journal(job.out).event("stopped")
            raise KeyboardInterrupt


def train_supervised(job: Job, environment: dict[str, str], meeting: str | Meeting, pipe: Connection) -> None:
    """Its last message is `finished`, `stopped`, `refused` (a restart would not help) or `crashed`."""
    begin_child(environment)
    torch.set_num_threads(job.threads)
    try:
        with joined(job.hardware.kind, meeting, job.settings.hang_seconds + SECONDS_TO_START) as world:
            finished = train_rank(job, world, lambda *message: pipe.send(message))
        pipe.send(("finished" if finished else "stopped", ""))
    except (CrawlmillError, OSError) as error:
        pipe.send(("refused", str(error)))
    except BaseException as error:
        summary = f"{type(error).__name__}: {error}".splitlines()[0]
        pipe.send(("crashed", f"{summary}\n{traceback.format_exc()}"))


def train_rank(job: Job, world: World, send: Callable[[str, str], None]) -> bool:
    """Whether the run finished."""
    progress, settings = Progress(job.schedule.steps), job.settings
    trackers = settings.trackers if world.leads else ()
    with open_trackers(trackers, job.out, job.fingerprint, settings.model_dump(mode="json")) as track:

        def log(metrics: dict[str, Any]) -> None:
            track(
                metrics["step"],
                {k: v for k, v in metrics.items() if isinstance(v, int | float) and k != "step"},
            )
            send("step", "")
            if line := progress.line(metrics, time.monotonic()):
                send("say", line)

        watcher = Watcher(lambda text: send("say", text), log, lambda: send("beat", ""))
        try:
            with naming_a_full_disk(job.out), tuned(job, world, watcher.say, watcher.beat) as tuned_job:
                run = Run(tuned_job, world, watcher)
                run.resume()
                with stop_on_signals(threading.Event()) as stop:
                    if finished := run.train(stop):
                        export(run)
        except torch.OutOfMemoryError:
            sampling = " Fewer sampling_rows help too." if isinstance(settings, RlSettings) else ""
            raise RunError(
                f"{job.hardware.name} ran out of memory. Repeat the command with micro_batch_tokens under "
                f"{settings.micro_batch_tokens:,}, or with --set activation_checkpointing=true.{sampling}"
            ) from None
    world.wait_for_all()
    return finished
