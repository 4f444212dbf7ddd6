"""Put choices into effect, for a while."""

from collections.abc import Iterator
from contextlib import contextmanager

from training.ops.catalogue import OPS

Orders = dict[str, list[str]]  # the variants' names, by their op's; a call that none suits gets the reference


@contextmanager
def ordered(orders: Orders) -> Iterator[None]:
    earlier = {op: op.order for op in OPS.values() if op.name in orders}
    try:
        for op in earlier:
            op.order = tuple(op.variants[name] for name in orders[op.name])
        yield
    finally:
        for op, order in earlier.items():
            op.order = order
