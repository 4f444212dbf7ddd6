"""What a variant costs in time and in memory, and the order that follows."""

import time
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor
from torch.autograd.graph import saved_tensors_hooks

from training.ops.op import Op, Variant
from training.tuning.case import Case

FEWEST_ROUNDS, MOST_ROUNDS = 2, 10
LONG_ROUND = 1.0  # seconds, in which noise averages out
HOPELESS, NOISE = 2, 0.01  # a variant that takes so many times the best, and so many seconds, is let go
MARGIN = 0.9  # of the default's time, which another must get under
MORE_MEMORY = 1.1  # of what the default keeps, on which the preflight's estimate rests


class Price(NamedTuple):
    seconds: float  # forward and backward
    kept: float  # bytes that wait for the backward pass


@dataclass
class Stopwatch:
    case: Case
    device: torch.device
    guard: Callable[[Variant], AbstractContextManager[None]]  # takes what a variant raises
    beat: Callable[[], None]
    _upstream: Tensor | None = None

    def prices(self, variants: Sequence[Variant], carefully: bool) -> dict[str, Price]:
        """In turns, so that a change in the machine's speed hits all. The least counts, as noise adds."""
        times: dict[str, list[float]] = defaultdict(list)
        kept: dict[str, float] = {}
        racing = list(variants)
        for done in range(1, 1 + (MOST_ROUNDS if carefully else FEWEST_ROUNDS)):
            for variant in racing:
                with self.guard(variant):
                    price = self._price(variant, weigh=done == 1)  # so the first round is a little slow
                    times[variant.name].append(price.seconds)
                    kept.setdefault(variant.name, price.kept)
            racing = [variant for variant in racing if len(times.get(variant.name, ())) == done]
            if done <= FEWEST_ROUNDS:  # all ranks beat equally often, or one would seem to lag
                self.beat()
            if done >= FEWEST_ROUNDS and racing:
                best = min(min(times[variant.name]) for variant in racing)
                limit = max(HOPELESS * best, NOISE)  # the default stays, so that no hiccup unseats it
                racing[1:] = [variant for variant in racing[1:] if min(times[variant.name]) <= limit]
                if len(racing) < 2 or best > LONG_ROUND:
                    break
        return {name: Price(min(seconds), kept[name]) for name, seconds in times.items()}

    def _price(self, variant: Variant, weigh: bool) -> Price:
        arguments, wait = self.case.arguments, torch.get_device_module(self.device).synchronize
        wanted = [each for each in arguments if isinstance(each, Tensor) and each.requires_grad]
        held = {}  # by address, which cannot be used again while we hold it

        def note(saved: Tensor) -> Tensor:
            held[saved.untyped_storage().data_ptr()] = saved.untyped_storage()
            return saved.detach()

        wait()
        started = time.perf_counter()
        with saved_tensors_hooks(note, lambda saved: saved) if weigh else nullcontext():
            output = variant.run(*arguments)
        kept = sum(storage.nbytes() for storage in held.values())
        held.clear()
        if self._upstream is None:
            self._upstream = self.case.upstream(output)
        torch.autograd.grad(output, wanted, self._upstream, allow_unused=True)
        wait()
        return Price(time.perf_counter() - started, kept)


def totals(names: Sequence[str], calls: Sequence[tuple[float, Mapping[str, Price]]]) -> dict[str, Price]:
    """Of each variant, over calls made so many times. Those that it does not suit go to the next."""

    def total(name: str) -> Price:
        seconds = kept = 0.0
        for count, prices in calls:
            price = next((prices[each] for each in (name, *names) if each in prices), Price(0, 0))
            seconds, kept = seconds + count * price.seconds, kept + count * price.kept
        return Price(seconds, kept)

    return {name: total(name) for name in names if any(name in prices for _, prices in calls)}


def ranked(op: Op, prices: Mapping[str, Price], compiling: bool) -> list[str]:
    """The first of `prices` is the default, and only those that clearly beat it go before it."""
    default = next(iter(prices.values()))

    def beats(name: str) -> bool:
        if compiling and op.variants[name] in op.defaults:  # it may break the graph, which no time here shows
            return False
        seconds, kept = prices[name]
        return seconds < MARGIN * default.seconds and kept <= MORE_MEMORY * default.kept

    better = sorted(filter(beats, prices), key=lambda name: prices[name].seconds)
    return [*better, *(name for name in prices if name not in better)]
