"""Tune a workload's ops: reuse what is known, hold the other contests, and agree with the other ranks."""

import ctypes
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import torch

from core.formats.manifest import fingerprint
from training.accounts.kernels import Contest, Entry, Kernels
from training.ops.catalogue import OPS
from training.ops.op import Op, Variant
from training.tuning.autotuner.block import compiled_blocks
from training.tuning.autotuner.cache import Cache, environment
from training.tuning.autotuner.calls import Call
from training.tuning.autotuner.contest import Referee, Rules
from training.tuning.autotuner.orders import Orders, ordered
from training.tuning.autotuner.proof import summary
from training.tuning.autotuner.workload import Workload
from training.tuning.case import Case
from training.tuning.isolation import isolate


@dataclass
class Tuner:
    """Every rank makes one, and runs it at the same time. Only the first reads and writes the cache."""

    workload: Workload
    device: torch.device
    say: Callable[[str], None]
    beat: Callable[[], None] = lambda: None
    rank: int = 0
    gather: Callable[[Any], list[Any]] = lambda own: [own]
    fresh: bool = False  # whether to replace what the cache holds
    retries_wrong: bool = False  # so that its script is written anew; it stays rejected even if it passes
    tried: list[str] = field(default_factory=list)  # the ops that were in no record and no cache
    _wrong: list[tuple[Op, str, Call]] = field(default_factory=list)  # what this rank is to isolate

    def __post_init__(self) -> None:
        on = frozenset(name for name in ("compile", "fp8") if getattr(self.workload.settings, name))
        self._rules = Rules(self.workload.dtype, self.device, self.workload.allowance, on, self.beat)
        places = self.gather(environment(self.device))
        self._environment = {key: " and ".join(sorted({each[key] for each in places})) for key in places[0]}
        self._cache = Cache(self._environment, self.say)

    def choose(self, recorded: Kernels | None = None) -> Kernels:
        """What is `recorded` comes before the cache."""
        kernels = Kernels(environment=self._environment, ops={})
        with self._leaving_no_trace():
            for name, calls in self.workload.calls().items():
                kernels.ops[name] = self._settle(OPS[name], calls, recorded)
            if self.workload.settings.compile:
                orders = orders_of(kernels)
                for op, calls in compiled_blocks(self.workload, orders):
                    context = op.defaults[0].run  # which shows the shape, the orders and the recomputation
                    with ordered(orders):  # for a backward pass that computes the block again
                        kernels.ops[op.name] = self._settle(op, calls, recorded, repr(context))
        return kernels

    def diagnose(self, kernels: Kernels, folder: Path) -> None:
        """Isolate what `choose` has found wrong, and add the findings to its result."""
        found = []
        with self._leaving_no_trace(), ordered(orders_of(kernels)):
            for op, name, call in self._wrong:
                self.say(f"Isolating the fault of {op.name} ({name}).")
                text = diagnosed(partial(self._rules.case, call), op.variants[name], folder, self.beat)
                found.append((op.name, name, text))
        self._wrong.clear()
        for op_name, name, text in (each for ranks in self.gather(found) for each in ranks):
            kernels.ops[op_name].entries[name].diagnosis = text
            if self.rank == 0:
                self._cache.replace(op_name, kernels.ops[op_name])

    def ban(self, kernels: Kernels, op: str, variant: str, entry: Entry) -> None:
        """For what fuzzing has found wrong, in this result and in every later one."""
        self._cache.ban(op, variant, entry)
        if op in kernels.ops:
            kernels.ops[op] = kernels.ops[op].less_rejections_of([self._cache.banned(op)])

    def _settle(self, op: Op, calls: Sequence[Call], recorded: Kernels | None, context: str = "") -> Contest:
        entrants = {name: self._rules.allows(variant) for name, variant in op.variants.items()}
        described = [(call.count, str(call)) for call in calls]
        key = fingerprint(self._environment, op.name, self._rules.dtype, entrants, described, context)
        known, accusers = recorded.ops.get(op.name) if recorded else None, []
        if self.rank == 0:
            if self.fresh:
                self._cache.forget(op.name, key)
            accusers = [self._cache.banned(op.name)]
            if known and recorded and recorded.environment == self._environment:  # at whatever shape
                accusers.append(known.model_copy(update={"entries": known.with_verdict("wrong")}))
            if not (known and known.key == key):
                known = self._cache.get(op.name, key)
                known = None if known and self.retries_wrong and known.with_verdict("wrong") else known
        known, accusers = self.gather((known, accusers))[0]
        return (known or self._hold(op, calls, key)).less_rejections_of(accusers)

    def _hold(self, op: Op, calls: Sequence[Call], key: str) -> Contest:
        if not self.tried:
            self.say("Proving and timing the kernels at this model's shapes.")
        self.tried.append(op.name)
        referee = Referee(op, self._rules)
        results: list[Contest] = self.gather(referee.hold(calls, key))
        for name, call in referee.failed_on.items():
            if not any(name in earlier.with_verdict("wrong") for earlier in results[: self.rank]):
                self._wrong.append((op, name, call))
        agreed = results[0].less_rejections_of(results[1:])
        return self.gather(self._cache.add(op.name, agreed) if self.rank == 0 else None)[0]

    @contextmanager
    def _leaving_no_trace(self) -> Iterator[None]:
        on_gpu = self.device.type == "cuda"
        with torch.random.fork_rng([self.device] if on_gpu else []):
            yield
        if on_gpu:  # or training would report the float64 reference's peak as its own
            torch.cuda.empty_cache()
            torch.cuda.reset_peak_memory_stats(self.device)
        elif trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
            trim(0)  # glibc would keep what was freed, and training's large tensors would come on top


def orders_of(kernels: Kernels) -> Orders:
    return {name: contest.order for name, contest in kernels.ops.items() if name in OPS}


def diagnosed(
    case: Case | Callable[[], Case], variant: Variant, folder: Path, beat: Callable[[], None] = lambda: None
) -> str:
    """The isolator's findings. Its own failure must stop nothing."""
    try:
        return str(isolate(case() if callable(case) else case, variant, folder, beat))
    except Exception as error:
        return f"The isolator failed on {variant.name}: {summary(error)}."
