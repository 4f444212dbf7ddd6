"""Awkward calls of each op. A seed and a number say everything about one."""

import dataclasses
from collections.abc import Callable
from functools import partial
from itertools import pairwise
from random import Random
from typing import Any, get_args

import torch
from torch import Tensor

from training.ops.attention import before_ampere
from training.ops.head import chunked_head, tiled_head
from training.ops.head.cross_entropy import IGNORED, summed_cross_entropy, target_log_probs
from training.ops.op import Op
from training.tuning.case import Case, Layout, laid_out
from training.tuning.fuzzing.programs import PROGRAM, program_case
from training.tuning.inputs import Draw

_TILES = (8, 16, 32, 64, 128, 256, 512, 1024, 2048, 4096)
_LAYOUTS: tuple[Layout, ...] = get_args(Layout)


class _Dice(Draw):
    """Draws sizes too, and in some cases extreme values."""

    def __init__(self, random: Random, device: torch.device) -> None:
        types = [torch.float32, torch.float16, torch.float32 if before_ampere() else torch.bfloat16]
        super().__init__(random.getrandbits(31), random.choice(types), device)
        self.random, self._extreme = random, random.random() < 0.3

    def chance(self, share: float) -> bool:
        return self.random.random() < share

    def size(self, most: int) -> int:
        """Mostly small, and often at a tile's edge."""
        if self.chance(0.5) and (tiles := [tile for tile in _TILES if tile < most]):
            return self.random.choice(tiles) + self.random.choice((-1, 0, 0, 1))
        return round(most ** self.random.random())

    def cuts(self, total: int, parts: int) -> list[int]:
        """Sizes, some of them 0, that add up to the total."""
        edges = sorted(self.random.randint(0, total) for _ in range(parts - 1))
        return [end - start for start, end in pairwise([0, *edges, total])]

    def lengths(self, rows: int, time: int) -> list[int]:
        """Of documents. Many cuts make one-token documents."""
        cut = (self.cuts(time, self.random.choice((1, 2, 3, 8))) for _ in range(rows))
        return [length for row in cut for length in row if length]

    def values(self, *sizes: int, scale: float = 1.0) -> Tensor:
        if not self._extreme or self.chance(0.4):
            return super().values(*sizes, scale=scale)
        values = self._normal(*sizes)
        match self.random.choice(("tiny", "huge", "spikes", "shifted", "constant", "sparse")):
            case "tiny":
                values *= 1e-4
            case "huge":
                values *= 20
            case "spikes":
                values[self._normal(*sizes) > 2] *= 15
            case "shifted":  # so that differences cancel
                values += 10
            case "constant":
                values.fill_(self.random.choice((0, 1, -3)))
            case "sparse":
                values.relu_()
        return (values * scale).to(self.dtype).requires_grad_()

    def flags(self, *sizes: int, share: float) -> Tensor:
        return torch.rand(sizes, generator=self._generator, device=self.device) < share


def _attention(dice: _Dice, masks: tuple[str, ...]) -> Case:
    rows, time, kv_heads, size = dice.size(3), dice.size(140), dice.size(2), dice.size(70)
    heads, kind = kv_heads * dice.size(3), dice.random.choice(masks)
    if kind in ("causal", "documents"):
        lengths = dice.lengths(rows, time) if kind == "documents" else None
        return dice.attention(rows, time, heads, kv_heads, size, lengths)
    time = 1 if kind == "decoding" else time
    keys = time + dice.random.choice((0, dice.size(70)))
    case = dice.attention(rows, time, heads, kv_heads, size, None)
    past = (dice.values(rows, keys, kv_heads, size) for _ in range(2))
    mask = None
    if kind not in ("decoding", "past"):
        shape = (dice.random.choice((1, rows)), dice.random.choice((1, heads)), time)
        mask = dice.flags(*shape, keys, share=0.6) & dice.flags(*shape, 1, share=0.9)  # some see nothing
    if mask is not None and kind == "additive":
        hidden = dice.random.choice((-torch.inf, torch.finfo(dice.dtype).min))
        mask = dice.values(*mask.shape).detach().masked_fill(~mask, hidden)
    return dataclasses.replace(case, arguments=(case.arguments[0], *past, mask))


def _rms_norm(dice: _Dice) -> Case:
    return dice.rms_norm(dice.size(3), dice.size(40), dice.size(1100), dice.random.choice((1e-5, 1e-6)))


def _rope(dice: _Dice) -> Case:
    case = dice.rope(dice.size(3), dice.size(70), dice.size(5), 2 * dice.size(70))
    heads, cos, sin = case.arguments
    return dataclasses.replace(case, arguments=(heads, cos[:1], sin[:1])) if dice.chance(0.4) else case


def _swiglu(dice: _Dice) -> Case:
    return dice.swiglu(*[dice.size(3), dice.size(40), dice.size(1100)][dice.random.choice((0, 0, 1)) :])


def _linear(dice: _Dice) -> Case:
    if dice.chance(0.15):  # long sums, and enough of them for their rounding to be measured
        return dice.linear(1, 16 + dice.size(17), 2048 + dice.size(130), 8 + dice.size(9))
    inputs = dice.size(1100)
    return dice.linear(dice.size(3), dice.size(70), inputs, dice.size(min(140, 20_000 // inputs)))


def _head(op: Op, dice: _Dice) -> Case:
    if dice.chance(0.02):  # more than one chunk
        vocabulary = chunked_head.LOGITS_AT_ONCE["cpu"] // (2 * chunked_head.FEWEST_ROWS) + 1
        return dice.head(op, 1, chunked_head.FEWEST_ROWS + dice.size(5), dice.size(3), vocabulary)
    if dice.chance(0.05):  # more than one tile each way
        return dice.head(op, 1, tiled_head.ROWS * 9 // 8, dice.size(9), tiled_head.WORDS + dice.size(20))
    case = dice.head(op, dice.size(3), dice.size(40), dice.size(40), dice.size(600))
    if dice.chance(0.1):
        case.arguments[2].fill_(IGNORED)
    return case


def _grouped_product(dice: _Dice) -> Case:
    unit = dice.random.choice((1, 8, 8, 8))  # library kernels take only aligned rows
    group_rows = dice.cuts(dice.size(140), dice.size(9))
    return dice.grouped_product(group_rows, unit * dice.size(17), unit * dice.size(9))


def _program(dice: _Dice) -> Case:
    rows, time = dice.size(3), dice.size(20)
    return program_case(dice.random, Draw(dice.seed, dice.dtype, dice.device), dice.lengths(rows, time), time)


KINDS: tuple[tuple[str, Callable[[_Dice], Case]], ...] = (
    ("attention", partial(_attention, masks=("documents", "documents", "causal"))),
    ("rms_norm", _rms_norm),
    ("rope", _rope),
    ("swiglu", _swiglu),
    ("linear", _linear),
    ("cross_entropy", partial(_head, summed_cross_entropy)),
    ("log_probs", partial(_head, target_log_probs)),
    ("grouped_product", _grouped_product),
    ("attention", partial(_attention, masks=("dense", "dense", "additive", "additive", "decoding", "past"))),
    (PROGRAM, _program),
)


def name_of(number: int) -> str:
    """Of the op that this case calls."""
    return KINDS[number % len(KINDS)][0]


def case_of(seed: int, number: int, device: torch.device) -> Case:
    dice = _Dice(Random(f"{seed} {number}"), device)
    case = KINDS[number % len(KINDS)][1](dice)
    if dice.chance(0.5):
        return case
    frozen = dice.random.randrange(len(case.arguments)) if dice.chance(0.2) else None

    def moved(place: int, value: Any) -> Any:
        if not isinstance(value, Tensor):
            return value
        layout = dice.random.choice(_LAYOUTS)
        if layout == "expanded" and value.dim() == 1 and not value.is_floating_point():
            return value  # the experts' ends must still end at the last row
        return laid_out(value.detach(), layout).requires_grad_(value.requires_grad and place != frozen)

    arguments = tuple(moved(*numbered) for numbered in enumerate(case.arguments))
    return dataclasses.replace(case, arguments=arguments, upstream_layout=dice.random.choice(_LAYOUTS))
