"""What a user is told of a corrupt step, and what keeps the next attempt from the same kernel."""

from collections.abc import Callable
from contextlib import suppress

from training.accounts.kernels import (
    FAULTS_FOLDER,
    KERNELS_FILE,
    Entry,
    Unreadable,
    read_kernels,
    write_kernels,
)
from training.launch.job import Job
from training.loop.saving.state import CHECKPOINTS_FOLDER
from training.loop.trainer import Trainer
from training.loop.world import World
from training.ops.catalogue import OPS
from training.ops.op import REFERENCE
from training.tuning.autotuner.block import COMPILED, compiled_blocks
from training.tuning.autotuner.cache import Cache
from training.tuning.autotuner.workload import Workload
from training.tuning.inputs import Draw
from training.tuning.isolation import isolate
from training.tuning.oracle import Oracle
from training.tuning.rechecking.opinion import Corruption, named, on_one_rank

NO_ROOM = "The references ran out of memory; fewer micro_batch_tokens would make room for them."
TOGETHER = Corruption(
    "kernels together",
    "Each call is right alone, but the pass is wrong on any input: a kernel may keep state between calls.",
    [],
)


def of_the_hardware(ranks: list[int], where: str) -> Corruption:
    place = f"It shows in the {where} of {named(ranks)}." if ranks else "It struck the references' pass."
    finding = f"It did not repeat, and every kernel is right, which points to the hardware. {place}"
    return Corruption("not repeatable", finding, ranks)


def of_the_compiler(job: Job, trainer: Trainer) -> Corruption:
    """The isolator gets the tuner's block, as the live one may be tied to other ranks."""
    finding = "The compiled blocks are wrong, and the same kernels are right without the compiler."
    workload = Workload.of(job)
    orders = {name: [variant.name for variant in op.order] for name, op in OPS.items()}

    def diagnosed(beat: Callable[[], None]) -> Corruption:
        with suppress(Exception):  # the run must stop whatever becomes of the isolator
            for op, calls in compiled_blocks(workload, orders):
                for call in calls:
                    beat()
                    sizes = list(call.ever_smaller())
                    size = next((s for s in sizes if s.cost.values <= workload.allowance.values), sizes[-1])
                    case = size.case(Draw(0, workload.dtype, trainer.world.device))
                    if Oracle(case).check(op.variants[COMPILED]):
                        found = isolate(case, op.variants[COMPILED], job.out / FAULTS_FOLDER, beat)
                        script = str(found.script) if found.script else None
                        return Corruption("compiler", f"{finding} {found}", [], found.op, COMPILED, script)
        unseen = "A block that is compiled afresh does not show it, so there is no script."
        return Corruption("compiler", f"{finding} {unseen}", [], "block", COMPILED)

    return on_one_rank(trainer, 0, diagnosed)


def damage(job: Job, last_passed: int) -> str:
    folder = job.out / CHECKPOINTS_FOLDER
    if not last_passed:
        return f"No step has passed a recheck, so any checkpoint may be damaged: to be safe, delete {folder}."
    return f"Step {last_passed:,} was the last to pass; to be safe, delete later checkpoints from {folder}."


def way_out(job: Job, world: World, found: Corruption) -> str:
    """Every rank waits here until the leader has written all."""
    rejected = world.from_leader(world.leads and found.cause == "kernel" and _reject(job, found))
    if found.cause == "compiler":
        return "Repeat the command with --set compile=false."
    if found.cause == "not repeatable":
        return "Test or replace that device, and repeat the command."
    if found.cause == "kernels together":
        return f"Repeat the command with --set tune={str(not job.settings.tune).lower()}, for other kernels."
    if rejected:
        return f"{KERNELS_FILE} now rejects that variant: repeat the command to go on without it."
    if not job.settings.tune:
        return "Repeat the command with --set tune=true, which can reject a variant."
    return "Repeat the command on another device or with another version of torch."


def _reject(job: Job, found: Corruption) -> bool:
    """In the run's own record, which the next attempt follows, and in the cache for other runs."""
    path, name = job.out / KERNELS_FILE, found.variant
    with suppress(Unreadable, OSError):
        kernels = read_kernels(path)
        if (
            kernels
            and (contest := kernels.ops.get(found.op or ""))
            and name in contest.order
            and name != REFERENCE
        ):
            contest.entries[name] = Entry(verdict="wrong", reason="in a recheck", diagnosis=found.finding)
            contest.order.remove(name)
            write_kernels(path, kernels)
            Cache(kernels.environment, lambda _: None).ban(found.op or "", name, contest.entries[name])
            return True
    return False
