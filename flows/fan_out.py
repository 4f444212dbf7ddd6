"""Run a phase's tasks on Ray, with a bounded number in flight."""

import time
from collections.abc import Callable, Sequence
from itertools import islice

import pyarrow as pa
import ray

from core.errors import RunError
from flows.progress import PhaseProgress
from flows.services.connect import use_users_home
from pipeline.tasks.attempt import Commit, Phase, Task
from pipeline.tasks.phases import Outcome

RETRIES_AFTER_CRASH = 2
SECONDS_BETWEEN_UPDATES = 1.0
SECONDS_BETWEEN_RECOUNTS = 30.0


@ray.remote(num_cpus=1, max_retries=RETRIES_AFTER_CRASH)
def _attempt(phase: Phase, task: Task) -> Commit:
    use_users_home()
    pa.set_cpu_count(1)  # the tasks are the parallelism
    return phase.attempt(task)


def fan_out(
    phase: Phase,
    tasks: Sequence[Task],
    finished: Callable[[Task, Outcome], None],
    workers: int | None,
    check_services: Callable[[], None],
) -> None:
    """`workers` caps the tasks in flight; None fills the cluster."""
    shared, waiting = ray.put(phase), iter(tasks)
    running: dict[ray.ObjectRef, Task] = {}
    slots, recount_at = 1, 0.0
    try:
        with PhaseProgress(phase, tasks) as progress:
            while True:
                check_services()
                if time.monotonic() > recount_at:  # a cluster may grow
                    slots, recount_at = _slots(phase, workers), time.monotonic() + SECONDS_BETWEEN_RECOUNTS
                for task in islice(waiting, max(0, slots - len(running))):
                    running[_attempt.options(name=phase.title).remote(shared, task)] = task
                if not running:
                    return
                for reference in ray.wait(list(running), timeout=SECONDS_BETWEEN_UPDATES)[0]:
                    task, outcome = running.pop(reference), _outcome(reference)
                    progress.finish(task, outcome)
                    finished(task, outcome)
                progress.update()
    finally:
        for reference in running:
            ray.cancel(reference, force=True)  # native code heeds no gentler request


def _slots(phase: Phase, workers: int | None) -> int:
    slots = workers or max(1, int(ray.cluster_resources().get("CPU", 1)))
    return min(slots, phase.most_at_once or slots)


def _outcome(reference: ray.ObjectRef) -> Outcome:
    try:
        return ray.get(reference)
    except ray.exceptions.RayTaskError as error:
        return error.cause if isinstance(error.cause, Exception) else RunError(repr(error.cause))
    except ray.exceptions.WorkerCrashedError:
        return RunError(f"its worker crashed or was killed {RETRIES_AFTER_CRASH + 1} times.")
    except ray.exceptions.RayError as error:
        return RunError(str(error).splitlines()[0])
