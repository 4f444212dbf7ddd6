"""Where an attempt runs on Ray: as a plain task, or on an actor that keeps a neural network loaded."""

import functools
from collections.abc import Iterator
from contextlib import closing
from typing import Any

import pyarrow as pa
import ray

from flows.services.connect import use_users_home
from pipeline.tasks.attempt import Commit, Phase, Task
from pipeline.tasks.isolation import Alarmed, Sandboxed

ACTORS_PER_GPU = 2  # one reads and tokenizes while the other computes


def _attempt(parcel: list[ray.ObjectRef], task: Task, fetch: bool, careful: bool) -> Iterator[Commit | None]:
    use_users_home()
    pa.set_cpu_count(1)  # the tasks are the parallelism
    phase = _opened(parcel[0])
    with closing((Sandboxed if careful else Alarmed)(phase.hang_seconds)) as guard:
        yield from phase.steps(task, guard, fetch)


@functools.lru_cache(maxsize=1)
def _opened(parcel: ray.ObjectRef) -> Phase:
    return ray.get(parcel).open()


class _ModelHolder:
    def attempt(self, *arguments: Any) -> Iterator[Commit | None]:
        yield from _attempt(*arguments)


# Ray's own retries would only crash again: ours run the stages in a sandbox.
_as_task: Any = ray.remote(num_cpus=1, max_retries=0)(_attempt)
_as_actor: Any = ray.remote(num_cpus=1)(_ModelHolder)


class Tasks:
    def __init__(self, title: str) -> None:
        self.title = title

    def slots(self, workers: int | None) -> int:
        return workers or max(1, int(ray.cluster_resources().get("CPU", 1)))

    def start(self, *arguments: Any) -> Any:
        return _as_task.options(name=self.title).remote(*arguments)

    def ended(self, reference: Any, reusable: bool) -> None:
        pass

    def release_idle(self) -> None:
        pass

    def stop(self, reference: Any) -> None:
        ray.cancel(reference, force=True)  # native code heeds no gentler request


class Actors(Tasks):
    """They share the cluster's GPUs if it has any, and otherwise take a core each."""

    def __init__(self, title: str) -> None:
        super().__init__(title)
        self._gpus = 0
        self._idle: list[Any] = []
        self._busy: dict[Any, Any] = {}

    def slots(self, workers: int | None) -> int:
        self._gpus = int(ray.cluster_resources().get("GPU", 0))
        cores = super().slots(workers)
        return min(cores, self._gpus * ACTORS_PER_GPU) if self._gpus else cores

    def start(self, *arguments: Any) -> Any:
        share = 1 / ACTORS_PER_GPU if self._gpus else 0
        actor = self._idle.pop() if self._idle else _as_actor.options(num_gpus=share).remote()
        reference = actor.attempt.options(name=self.title).remote(*arguments)
        self._busy[reference] = actor
        return reference

    def ended(self, reference: Any, reusable: bool) -> None:
        if reusable:
            self._idle.append(self._busy.pop(reference))
        else:
            self.stop(reference)

    def release_idle(self) -> None:
        """They hold cores that an actor with a task may be waiting for."""
        while self._idle:
            ray.kill(self._idle.pop())

    def stop(self, reference: Any) -> None:
        ray.kill(self._busy.pop(reference))
