"""A mixture-of-experts layer's speed with grouped products, beside a plain loop over its experts.

Run as `python -m benchmarks.expert_speed`. It uses a GPU in bf16 if there is one, else the CPU in float32.
"""

import statistics
import time
from collections.abc import Callable
from functools import partial
from unittest import mock

import torch
from torch import Tensor
from torch.nn.functional import linear, silu

from training.model import feed_forward
from training.model.feed_forward import Mixture
from training.model.shape import Experts
from training.ops.experts import looped_product

# Tokens, width, experts, experts a token, an expert's width.
CASES = [(1024, 64, 8, 2, 64), (256, 128, 128, 6, 32), (2048, 256, 64, 6, 64), (2048, 768, 32, 4, 384)]
ROUNDS = 9


def grouped(layer: Mixture, x: Tensor) -> Tensor:
    return layer(x)[0]


def with_reference_product(layer: Mixture, x: Tensor) -> Tensor:
    with mock.patch.object(feed_forward, "grouped_product", looped_product):
        return layer(x)[0]


def plain_loop(layer: Mixture, x: Tensor) -> Tensor:
    picks, weights = layer.gate(x)
    stacks = layer.experts.gate_proj, layer.experts.up_proj, layer.experts.down_proj
    matrices = zip(*(stack.weight.chunk(layer.gate.out_features) for stack in stacks), strict=True)
    total = torch.zeros_like(x)
    for number, (gate, up, down) in enumerate(matrices):
        tokens, slots = torch.where(picks == number)
        rows = x[tokens]
        answers = linear(silu(linear(rows, gate)) * linear(rows, up), down)
        total.index_add_(0, tokens, (answers * weights[tokens, slots, None]).to(x.dtype))
    return total


def seconds(run: Callable[[Tensor], Tensor], x: Tensor) -> float:
    clock = time.perf_counter if x.is_cuda else time.process_time
    started = clock()
    run(x).square().sum().backward()
    if x.is_cuda:
        torch.cuda.synchronize()
    return clock() - started


def main() -> None:
    device, dtype = ("cuda", torch.bfloat16) if torch.cuda.is_available() else ("cpu", torch.float32)
    torch.manual_seed(0)
    torch.set_num_threads(1)
    print("| Tokens | Width | Experts | Grouped, ms | Reference product | Plain loop |")
    for tokens, width, count, per_token, hidden in CASES:
        experts = Experts(count=count, per_token=per_token, ffn_width=hidden, shared=0)
        layer = Mixture(width, experts).to(device, dtype)
        x = torch.randn(tokens, width, device=device, dtype=dtype, requires_grad=True)
        runs = [partial(run, layer) for run in (grouped, with_reference_product, plain_loop)]
        rounds = [[seconds(run, x) for run in runs] for _ in range(1 + ROUNDS)][1:]
        own, *others = map(statistics.median, zip(*rounds, strict=True))
        ratios = " | ".join(f"{other / own:.2f}" for other in others)
        print(
            f"| {tokens:,} | {width} | {per_token} of {count}, {hidden} wide | {1e3 * own:.0f} | {ratios} |"
        )


if __name__ == "__main__":
    main()
