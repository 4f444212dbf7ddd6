"""Tune a rank's kernels before its model exists, and keep the choices in force while it trains."""

import dataclasses
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from training.accounts.kernels import FAULTS_FOLDER, KERNELS_FILE, Unreadable, read_kernels, write_kernels
from training.accounts.record import read_versioned
from training.launch.job import Job
from training.loop.world import World
from training.tuning.autotuner.orders import ordered
from training.tuning.autotuner.telling import may_compile, warnings, winners_line
from training.tuning.autotuner.tuner import Tuner, orders_of
from training.tuning.autotuner.workload import Workload


@contextmanager
def tuned(job: Job, world: World, say: Callable[[str], None], beat: Callable[[], None]) -> Iterator[Job]:
    """The job to train: with `compile` off if its compiled block was rejected. Every rank must call this."""
    tell = say if world.leads else lambda _: None
    path, recorded = job.out / KERNELS_FILE, None
    read_versioned(path)  # which refuses a newer version's
    if not job.settings.tune:
        if job.settings.fp8:
            tell("fp8=true has no effect with tune=false, as only the tuner may choose FP8.")
        if world.leads:
            path.unlink(missing_ok=True)  # an earlier attempt's choices no longer hold
        yield job
        return
    try:
        recorded = read_kernels(path) if world.leads else None
    except Unreadable:
        tell(f"{path} is damaged or foreign, and is rebuilt.")

    tuner = Tuner(Workload.of(job), world.device, tell, beat, world.rank, world.gather)
    kernels = tuner.choose(recorded)
    if world.leads:  # before the isolator runs a faulty kernel again, which might end the process
        write_kernels(path, kernels)
    tuner.diagnose(kernels, job.out / FAULTS_FOLDER)
    if world.leads and kernels != recorded:
        write_kernels(path, kernels)
        if recorded and recorded.winners != kernels.winners:
            say("The kernels differ from the last attempt's, as the device, a version or a shape does.")
        say(winners_line(kernels))
    for line in warnings(kernels, job.settings):
        tell(line)

    if job.settings.compile and not may_compile(kernels):
        job = dataclasses.replace(job, settings=job.settings.model_copy(update={"compile": False}))
    with ordered(orders_of(kernels)):
        yield job
