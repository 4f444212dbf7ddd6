"""Small generated programs of ops, in which a compiler finds things to fuse.

A program is straight-line source. In a loop over steps, one graph break would make dynamo skip the whole.
"""

import re
from collections.abc import Callable, Sequence
from random import Random
from typing import Any

import torch
from torch._functorch import config as autograd_config

from training.ops.attention import Documents
from training.ops.catalogue import OPS
from training.ops.op import Kernel, Op, Variant, wide
from training.tuning.case import Case
from training.tuning.inputs import Draw

PROGRAM = "program"
Backend = str | Callable[..., Any]

# Each makes states (rows, time, heads, size) from the last ones, {x}, and any earlier ones, {y}.
_OP_STEPS = (
    "rms_norm({x}, scale, 1e-5)",
    "rms_norm({x} + {y}, scale, 1e-5)",
    "rope({x}, cos, sin)",
    "swiglu({x}, {y})",
    "swiglu(*torch.cat([{x}, {y}], -1).chunk(2, -1))",
    "linear({x}.flatten(2), matrix).view({x}.shape)",
    "attention({x}, {y}, {x}, None)",
    "attention({x}, {y}[:, :, :1], {y}[:, :, -1:], documents)",
    "grouped_product({x}.reshape(-1, {x}.shape[-1]), experts, ends).reshape({x}.shape)",
)
_PLAIN_STEPS = (
    "{x} + {y}",
    "{x} - 0.5 * {y}",
    "{x} * {y}.sigmoid()",
    "{x}.transpose(1, 2).contiguous().transpose(1, 2)",
    "{x}.flip(1)",
    "{x}.roll(1, -1)",
    "{x} + {y}.mean(1, keepdim=True)",
    "({x}.to(wide({x})) * 1.5 + {y}).to({x}.dtype)",
)
_LAST_STEPS = ("{x}", "{x}", "cross_entropy({x}, head, targets)", "log_probs({x}, head, targets)")


class Program(Op):
    """Its reference calls the ops' references. Its variants call the ops, eagerly or compiled."""

    def __init__(self, source: str, backend: Backend = "inductor") -> None:
        self.source, self.backend = source, backend
        eager = _defined(source, dict(OPS))
        plain = _defined(source, {name: op.reference.run for name, op in OPS.items()})
        super().__init__(PROGRAM, plain, Variant("eager", eager))
        self.offer(Variant("compiled", _compiled(eager, backend), unfused=eager, setting="compile"))


def program_case(random: Random, draw: Draw, lengths: Sequence[int], time: int) -> Case:
    rows, heads, size = sum(lengths) // time, random.randint(1, 3), random.choice((2, 6, 8, 16, 18))
    steps = [random.choice(_OP_STEPS) for _ in range(random.randint(2, 3))]
    steps += random.sample(_PLAIN_STEPS, random.randint(1, 2))
    random.shuffle(steps)
    body = "".join(
        f"    x{n + 1} = {step.format(x=f'x{n}', y=f'x{random.randint(0, n)}')}\n"
        for n, step in enumerate(steps)
    )
    body += f"    return {random.choice(_LAST_STEPS).format(x=f'x{len(steps)}')}\n"

    vectors = rows * time * heads
    first = random.randint(0, vectors)
    _, cos, sin = draw.rope(rows, time, 1, size).arguments
    _, experts, ends = draw.grouped_product([first, 0, vectors - first], size, size).arguments
    _, head, targets = draw.head(OPS["log_probs"], rows * time, heads, size, random.randint(2, 70)).arguments
    offered = {
        "x0": draw.tokens(rows, time, heads, size, large=3),
        "scale": draw.values(size),
        "cos": cos,
        "sin": sin,
        "matrix": draw.values(heads * size, heads * size, scale=(heads * size) ** -0.5),
        "documents": Documents.of(lengths, draw.device, time),
        "experts": experts,
        "ends": ends,
        "head": head,
        "targets": targets.view(rows, time, heads),
    }
    source, arguments = with_signature(body, offered)
    return Case(Program(source), arguments, draw.seed)


def with_signature(body: str, offered: dict[str, Any]) -> tuple[str, tuple[Any, ...]]:
    """A program's source, and those of the offered arguments that it names."""
    used = {name: value for name, value in offered.items() if name in re.findall(r"\w+", body)}
    return f"def {PROGRAM}({', '.join(used)}):\n{body}", tuple(used.values())


def _defined(source: str, ops: dict[str, Any]) -> Kernel:
    names: dict[str, Any] = {"__name__": __name__, "torch": torch, "wide": wide, **ops}
    exec(source, names)
    return names[PROGRAM]


def _compiled(eager: Kernel, backend: Backend) -> Kernel:
    """Not before it is called: most programs are only run eagerly."""

    def run(*arguments: Any) -> torch.Tensor:
        # Torch 2.13 reads freed memory as it caches a graph that returns two views of one product.
        with autograd_config.patch(enable_autograd_cache=False):
            return torch.compile(eager, backend=backend)(*arguments)

    return run
