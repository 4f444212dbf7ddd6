"""Find the operations that the compiler gets wrong: compile ever fewer, and then look inside the rest."""

import inspect
import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import torch
from torch import fx

from training.ops.catalogue import OPS
from training.ops.op import Variant
from training.tuning.isolation.graphs import Dissection, Sighting
from training.tuning.isolation.probe import Probe, is_backward
from training.tuning.oracle import Mismatch, Oracle

MOST_HALVINGS = 7  # of each end, which is enough for 128 operations; each costs a compilation
ROUNDINGS = 16  # by which a result inside a kernel may differ from the eager one
OPERATIONS_SHOWN = 6
_FRAME = re.compile(r'File "(.+)", line (\d+), in (\S+)')


@dataclass(frozen=True)
class Span:
    operations: tuple[str, ...]  # the fewest in a row that show the fault when only they are compiled
    first_wrong: str | None  # of those; None if that could not be seen
    hidden: bool  # whether making their results outputs makes the fault vanish
    op: str | None  # of ours, where the fault lies within one


def narrowest_span(oracle: Oracle, variant: Variant, seen: Mismatch, probe: Probe) -> tuple[Span | None, str]:
    """With the finding in words. Each trial is of the whole variant, so that one oracle judges all."""
    dissection = Dissection()

    def trial(start: int, stop: int, observed: bool = False) -> Mismatch | None:
        with dissection.compiling(range(start, stop), observed):
            found = probe(oracle, variant)
        # A backend that cannot take a span raises, and that is another matter than a wrong answer.
        return found if found and (found.part == "run") == (seen.part == "run") else None

    if trial(0, 0):
        return None, "It is wrong even if its graphs are run eagerly, so the fault is not the backend's."
    nodes = dissection.operations
    if not trial(0, len(nodes)):
        return None, "Taking its graph apart hides the fault, so no narrower span can be named."
    stop = _bisect(len(nodes), 0, lambda stop: trial(0, stop))
    start = _bisect(0, stop, lambda start: trial(start, stop))
    names = tuple(map(_name, nodes[start:stop]))
    if len(names) == 1:
        text = f"Operation {stop} of {len(nodes)}, {_placed(nodes[start])}, is wrong even if compiled alone."
        return Span(names, names[0], False, _owner(nodes[start])), text
    hidden = not trial(start, stop, observed=True)
    wrong = None if hidden else next((nodes[s.number] for s in dissection.sightings if _diverges(s)), None)
    shown = names if len(names) <= OPERATIONS_SHOWN else (*names[:2], "...", *names[-2:])
    text = (
        f"The narrowest span that shows it is operations {start + 1} to {stop} of {len(nodes)} "
        f"({', '.join(shown)}), ending at {_placed(nodes[stop - 1])}; cutting that hides the fault. "
    )
    if hidden:
        text += "So does observing the results inside it, so the first to diverge cannot be named."
    elif wrong:
        text += f"The first result in it to diverge is that of {_placed(wrong)}."
    else:
        where = "its backward kernel" if is_backward(seen) else "no one of them"
        text += f"All results inside it are right to rounding, so the fault lies in {where}."
    owners = {_owner(node) for node in ([wrong] if wrong else nodes[start:stop])} - {None}
    return Span(
        names, _name(wrong) if wrong else None, hidden, owners.pop() if len(owners) == 1 else None
    ), text


def _bisect(wrong: int, right: int, trial: Callable[[int], Mismatch | None]) -> int:
    """The bound nearest to `right` that was seen to show the fault."""
    for _ in range(MOST_HALVINGS):
        if abs(wrong - right) > 1:
            middle = (wrong + right) // 2
            wrong, right = (middle, right) if trial(middle) else (wrong, middle)
    return wrong


def _diverges(sighting: Sighting) -> bool:
    compiled, eager = sighting.compiled, sighting.eager
    if compiled.shape != eager.shape or not eager.is_floating_point():
        return not torch.equal(compiled, eager)
    largest = float(eager.nan_to_num(0, 0, 0).abs().max()) if eager.numel() else 0
    allowed = ROUNDINGS * torch.finfo(eager.dtype).eps * largest
    return not torch.allclose(compiled.to(eager.dtype), eager, rtol=0, atol=allowed, equal_nan=True)


def _name(node: fx.Node) -> str:
    return getattr(node.target, "__name__", str(node.target))


def _placed(node: fx.Node) -> str:
    frames = _FRAME.findall(node.stack_trace or "")
    return f"{_name(node)} at {Path(frames[-1][0]).name}:{frames[-1][1]}" if frames else _name(node)


def _owner(node: fx.Node) -> str | None:
    """The op whose code made it."""
    owners = {}
    for op in OPS.values():
        for variant in (*op.variants.values(), *op.order):
            kernel = inspect.unwrap(getattr(variant.run, "func", variant.run))
            if code := getattr(kernel, "__code__", None):
                owners[code.co_filename, code.co_name] = op.name
    frames = _FRAME.findall(node.stack_trace or "")
    return next((owners[file, name] for file, _, name in frames if (file, name) in owners), None)
