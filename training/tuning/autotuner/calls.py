"""A call of an op by its sizes alone, so that its tensors exist only while it is tried."""

import dataclasses
import math
import random
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import NamedTuple, Self

from training.ops.attention import SCORES_AT_ONCE
from training.ops.head.cross_entropy import LOGITS_AT_ONCE
from training.ops.op import Op
from training.tuning.case import Case
from training.tuning.inputs import Draw

FEWEST = 128  # tokens or columns to which a call is cut; with fewer, a kernel's loops would hardly turn
_FEWER_TOKENS = (("rows", 1), ("time", FEWEST))
_HELD_LOGITS, _HELD_SCORES = LOGITS_AT_ONCE[True], SCORES_AT_ONCE[True]  # by the references, on a CPU
_FLOPS_OF_A_SCORE = 1000  # what the passes over a score cost, as if they were arithmetic


class Cost(NamedTuple):
    """Of the reference, forward and backward."""

    values: int  # in memory at once, not counting gradients
    flops: int

    def fits(self, most: "Cost") -> bool:
        return self.values <= most.values and self.flops <= most.flops


@dataclass(frozen=True)
class Call:
    sizes: dict[str, int]
    count: float  # in a pass
    make: Callable[..., Case]  # from a Draw and the sizes
    price: Callable[..., Cost]  # from the sizes
    cuts: tuple[tuple[str, int], ...] = _FEWER_TOKENS  # the sizes that may be halved, in order, and how far
    details: str = ""  # what else sets it apart

    def case(self, draw: Draw) -> Case:
        return self.make(draw, **self.sizes)

    @property
    def cost(self) -> Cost:
        return self.price(**self.sizes)

    def ever_smaller(self) -> Iterator[Self]:
        """Itself first."""
        yield (call := self)
        for name, least in self.cuts:
            while (size := call.sizes[name]) > least:
                yield (call := dataclasses.replace(call, sizes=call.sizes | {name: max(least, size // 2)}))

    def __str__(self) -> str:
        return " ".join([*(f"{name}={size}" for name, size in self.sizes.items()), self.details]).strip()


def attention(count: float, documents: bool, **sizes: int) -> Call:
    def make(draw: Draw, rows: int, time: int, kv_heads: int, group: int, size: int) -> Case:
        lengths = document_lengths(rows, time) if documents else None
        return draw.attention(rows, time, kv_heads * group, kv_heads, size, lengths)

    def price(rows: int, time: int, kv_heads: int, group: int, size: int) -> Cost:
        scores = rows * kv_heads * group * time * time
        values = 4 * rows * time * kv_heads * group * size + min(scores, _HELD_SCORES)
        return Cost(values, scores * (16 * size + _FLOPS_OF_A_SCORE))

    # Length goes last, as it is where attention's kernels differ.
    cuts = (("rows", 1), ("kv_heads", 2), ("group", 2), ("time", FEWEST))
    return Call(sizes, count, make, price, cuts, "documents" if documents else "causal")


def rms_norm(count: float, eps: float, **sizes: int) -> Call:
    return Call(sizes, count, partial(Draw.rms_norm, eps=eps), _price_by_element, details=f"eps={eps}")


def rope(count: float, **sizes: int) -> Call:
    return Call(sizes, count, Draw.rope, _price_by_element)


def swiglu(count: float, **sizes: int) -> Call:
    return Call(
        sizes, count, lambda draw, rows, time, width: draw.swiglu(rows, time, width), _price_by_element
    )


def experts_swiglu(count: float, **sizes: int) -> Call:
    """Their rows are flat."""
    cuts = (("time", FEWEST),)
    return Call(sizes, count, lambda draw, time, width: draw.swiglu(time, width), _price_by_element, cuts)


def linear(count: float, **sizes: int) -> Call:
    def price(rows: int, time: int, inputs: int, outputs: int) -> Cost:
        return Cost(rows * time * (inputs + outputs) + inputs * outputs, 6 * rows * time * inputs * outputs)

    return Call(sizes, count, Draw.linear, price, (*_FEWER_TOKENS, ("outputs", FEWEST)))


def head(count: float, op: Op, **sizes: int) -> Call:
    def price(rows: int, time: int, width: int, vocabulary: int) -> Cost:
        logits = rows * time * vocabulary
        return Cost((rows * time + vocabulary) * width + min(logits, _HELD_LOGITS), 8 * logits * width)

    def make(draw: Draw, **sizes: int) -> Case:
        return draw.head(op, **sizes)

    return Call(sizes, count, make, price, (*_FEWER_TOKENS, ("vocabulary", FEWEST)))


def grouped_product(count: float, **sizes: int) -> Call:
    def make(draw: Draw, time: int, experts: int, inputs: int, outputs: int) -> Case:
        return draw.grouped_product(expert_loads(time, experts), inputs, outputs)

    def price(time: int, experts: int, inputs: int, outputs: int) -> Cost:
        return Cost(time * (inputs + outputs) + experts * inputs * outputs, 6 * time * inputs * outputs)

    return Call(sizes, count, make, price, (("time", 16 * FEWEST), ("experts", 4), ("time", FEWEST)))


def _price_by_element(**sizes: int) -> Cost:
    values = math.prod(sizes.values())
    return Cost(3 * values, 100 * values)


def document_lengths(rows: int, time: int) -> list[int]:
    """About as long and as uneven as web pages. Each row ends in one of a single token."""
    draw, lengths = random.Random(0), []
    typical = min(700, time / 4)
    for _ in range(rows):
        left = time - 1
        if time > 8 * typical:  # a long context is trained on long documents
            lengths.append(left // 2)
            left -= left // 2
        while left:
            lengths.append(min(left, 1 + int(typical * draw.lognormvariate(0, 1.1))))
            left -= lengths[-1]
        lengths.append(1)
    return lengths


def expert_loads(rows: int, experts: int) -> list[int]:
    """Uneven, and the second expert is idle."""
    ends = sorted(random.Random(0).choices(range(rows + 1), k=experts - 2))
    first, *others = (end - start for start, end in pairwise([0, *ends, rows]))
    return [first, 0, *others]
