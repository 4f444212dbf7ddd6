"""One op's variants meet its calls: each is proven or rejected, and the proven ones are timed."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

import torch

from training.accounts.kernels import REJECTIONS, Contest, Entry
from training.ops.op import REFERENCE, Op, Variant
from training.tuning.autotuner import timing
from training.tuning.autotuner.calls import Call, Cost
from training.tuning.autotuner.proof import (
    compare_roughly,
    in_float32,
    is_out_of_memory,
    prove,
    rejection_for,
    repeated_exactly,
)
from training.tuning.autotuner.timing import Price, Stopwatch
from training.tuning.case import Answers, Case
from training.tuning.inputs import Draw
from training.tuning.oracle import Oracle

SMALLEST_TO_RANK = 1 << 17  # values in a call; below it, a clock measures only Python and noise
TIMES_THE_PROOFS_VALUES = 3  # that the reference can afford alone, in float32


@dataclass(frozen=True)
class Rules:
    dtype: torch.dtype
    device: torch.device
    allowance: Cost  # of one float64 reference
    settings: frozenset[str] = frozenset()  # those that are on
    beat: Callable[[], None] = lambda: None

    def case(self, call: Call) -> Case:
        return call.case(Draw(0, self.dtype, self.device))

    def allows(self, variant: Variant) -> bool:
        return variant.setting is None or variant.setting in self.settings


@dataclass
class Referee:
    op: Op
    rules: Rules
    entries: dict[str, Entry] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    failed_on: dict[str, Call] = field(default_factory=dict)  # of the wrong ones
    _is_ranked: bool = True

    def hold(self, calls: Sequence[Call], key: str = "") -> Contest:
        # The reference goes after the defaults and before the offered ones, as in `op.variants`.
        for name, variant in self.op.variants.items():
            off = Entry(verdict="off", reason=f"needs {variant.setting}=true")
            self.entries[name] = Entry(verdict="unsuited") if self.rules.allows(variant) else off
        self._is_ranked = max(call.cost.values for call in calls) >= SMALLEST_TO_RANK
        self._forget_compilations()
        with torch.enable_grad():
            prices = [(call, self._meet(call)) for call in calls]
        self._forget_compilations()
        order = self._order(prices)
        shown = [f"{call.count:g} x {call}" for call in calls]
        return Contest(key=key, calls=shown, entries=self.entries, order=order, notes=self.notes)

    def _meet(self, call: Call) -> dict[str, Price]:
        """The prices of the variants that suit the call and pass it."""
        try:
            proven, on_real_shape = self._prove_at_some_size(call)
            if not on_real_shape:  # or the real shape would get a kernel for any size, unlike in training
                self._forget_compilations()
            case = self.rules.case(call)
            entrants = self._entrants(case)
            if not on_real_shape:
                entrants = [each for each in entrants if each in proven or each is not self.op.reference]
                for name in (each.name for each in entrants if each not in proven):
                    self.notes.append(f"{name} suits no smaller call, so it is only compared at {call}")
                self._compare_at_real_shape(call, case, entrants)
            return self._time(call, case, entrants)
        except Exception as error:  # of the reference, or in making the arguments
            self.notes.append(f"{call} could not be tried ({rejection_for(error).reason})")
            for name, entry in self.entries.items():
                if entry.verdict in ("unsuited", "proven"):
                    self.entries[name] = Entry(verdict="unproven", reason="a call could not be tried")
            return {}

    def _prove_at_some_size(self, call: Call) -> tuple[list[Variant], bool]:
        """The largest that float64 can afford. A variant that finds no room beside it tries a smaller one."""
        *larger, smallest = call.ever_smaller()
        sizes = [each for each in larger if each.cost.fits(self.rules.allowance)]
        proven: list[Variant] = []
        for size in (*sizes, smallest):
            try:
                self._prove(size, proven, may_shrink=size is not smallest)
                break
            except Exception as error:
                if size is smallest or not is_out_of_memory(error):
                    raise
        if size is not call:
            cut = ", ".join(f"{name}={n}" for name, n in size.sizes.items() if n != call.sizes[name])
            self.notes.append(f"float64 could afford only {cut} of {call}")
        return proven, size is call

    def _prove(self, call: Call, proven: list[Variant], may_shrink: bool) -> None:
        case = self.rules.case(call)
        oracle, default = Oracle(case), case.op.default_for(*case.arguments)
        defaults_answers: Answers | None = None
        for variant in self._entrants(case):
            self.rules.beat()
            # The oracle has just run the reference, so that is repeated only if nothing else is left.
            if variant in proven or (variant.name == REFERENCE and proven):
                continue
            try:
                entry, answers = prove(oracle, variant, defaults_answers)
            except Exception as error:
                entry, answers = rejection_for(error), None
                if may_shrink and entry.verdict == "out of memory":
                    raise
            self._note(variant, entry, call)
            proven += [variant] * (entry.verdict == "proven")
            defaults_answers = answers if variant is default else defaults_answers
            del answers

    def _compare_at_real_shape(self, call: Call, case: Case, variants: list[Variant]) -> None:
        """With each other. The reference is slow and large, so it judges only a dispute or a lone variant."""
        most = self.rules.allowance
        is_cheap = call.cost.fits(Cost(TIMES_THE_PROOFS_VALUES * most.values, most.flops))
        alone = len(variants) == 1 and is_cheap and variants[0] is not self.op.reference
        found = {} if alone else compare_roughly(case, variants, self.rules.beat)
        if alone or any(entry.verdict == "wrong" for entry in found.values()):
            rivals = [variant for variant in variants if variant is not self.op.reference]
            judged = compare_roughly(case, [in_float32(self.op.reference), *rivals], self.rules.beat)
            del judged[REFERENCE]
            found |= judged
        for name, entry in found.items():
            self._note(self.op.variants[name], entry, call)

    def _time(self, call: Call, case: Case, variants: list[Variant]) -> dict[str, Price]:
        watch = Stopwatch(case, self.rules.device, self._rejecting, self.rules.beat)
        prices = watch.prices([each for each in variants if not self._is_out(each)], self._is_ranked)
        has_rivals = len(prices) > 1 and self._is_ranked
        if has_rivals and timing.ranked(self.op, prices, self._compiles)[0] == REFERENCE:
            self._note(self.op.reference, repeated_exactly(case, self.op.reference), call)
        return prices

    def _order(self, prices: list[tuple[Call, dict[str, Price]]]) -> list[str]:
        if any(entry.verdict == "unproven" for entry in self.entries.values()):
            return [variant.name for variant in self.op.defaults if not self._is_out(variant)]
        if self.entries[REFERENCE].verdict == "unsuited":
            self.entries[REFERENCE] = Entry(verdict="proven")
        names = [name for name, entry in self.entries.items() if entry.verdict == "proven"]
        totals = timing.totals(names, [(call.count, found) for call, found in prices])
        if not all(REFERENCE in found for _, found in prices):  # it was too costly for some call
            totals = {name: total for name, total in totals.items() if name != REFERENCE or name == names[0]}
        for name, total in totals.items():
            self.entries[name].seconds = total.seconds
        order = timing.ranked(self.op, totals, self._compiles) if totals and self._is_ranked else []
        return [*order, *(name for name in names if name not in order)]

    @property
    def _compiles(self) -> bool:
        return "compile" in self.rules.settings

    def _entrants(self, case: Case) -> list[Variant]:
        allowed = filter(self.rules.allows, self.op.variants.values())
        return [each for each in allowed if not self._is_out(each) and each.suits(*case.arguments)]

    def _is_out(self, variant: Variant) -> bool:
        return self.entries[variant.name].verdict in REJECTIONS

    def _note(self, variant: Variant, entry: Entry, call: Call) -> None:
        if entry.verdict == "wrong":
            self.failed_on[variant.name] = call
        if entry.verdict != "proven" or entry.reason or self.entries[variant.name].verdict == "unsuited":
            self.entries[variant.name] = entry

    @contextmanager
    def _rejecting(self, variant: Variant) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self.entries[variant.name] = rejection_for(error)

    def _forget_compilations(self) -> None:
        """Dynamo compiles a function eight times at most, and for any size once it has seen two."""
        if any(variant.unfused and self.rules.allows(variant) for variant in self.op.variants.values()):
            torch.compiler.reset()
