"""Tokens a second and peak memory of crawlmill's trainer, beside transformers' Llama of the same shape.

Each contender gets a fresh process, and they take turns. docs/training-speed.md has the method and figures.
"""

import argparse
import multiprocessing
import os
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import torch

from core.user_yaml import parse_override
from training.accounts.devices import peak_flops
from training.config.presets import load_settings
from training.data.sources import Share
from training.launch.crew import HUGE_PAGES, rank_environment
from training.launch.hardware import Hardware
from training.launch.job import Job
from training.launch.memory import Memory
from training.launch.preflight import Request, preflight
from training.loop.run import Run, Watcher
from training.loop.world import joined, peak_memory

WARM_STEPS = 2
GPT2_ROWS = 50_304
CASES = {
    "cpu": {
        "tiny": {"model.vocab_size": 32_768, "steps": 42},
        "124m": {"model.vocab_size": GPT2_ROWS, "batch_tokens": 2048, "steps": 4},
    },
    "cuda": {
        "124m": {"model.vocab_size": GPT2_ROWS, "micro_batch_tokens": 32_768, "steps": 8},
        "1b": {"model.vocab_size": 128_256, "micro_batch_tokens": 8192, "batch_tokens": 131_072, "steps": 5},
    },
}


def time_steps(job: Job, take: Callable[[int], object]) -> tuple[float, int]:
    """Tokens a second after the warm-up, and peak memory."""
    device = torch.device(job.hardware.kind)
    for number in range(1, job.schedule.steps + 1):
        take(number)
        if number == WARM_STEPS:
            torch.get_device_module(device).synchronize()
            started = time.perf_counter()
    torch.get_device_module(device).synchronize()
    tokens = (job.schedule.steps - WARM_STEPS) * job.schedule.stretches[0].size
    return tokens / (time.perf_counter() - started), peak_memory(device)


def run_crawlmill(job: Job) -> tuple[float, int]:
    """The real step: loader, FSDP, guard and AdamW."""
    os.environ.update(rank_environment(0, 1))
    with (
        tempfile.TemporaryDirectory() as folder,
        joined(job.hardware.kind, f"file://{folder}/r", 600) as world,
    ):
        run = Run(job, world, Watcher(print, lambda _: None, lambda: None))
        run.resume()
        return time_steps(job, lambda number: run.take(job.schedule.step(number)))


def run_transformers(job: Job, compiled: bool = False) -> tuple[float, int]:
    """At its quickest: plain causal SDPA, fused AdamW, and batches read beforehand."""
    from transformers import LlamaConfig, LlamaForCausalLM

    shape, kind = job.shape, job.hardware.kind
    config = LlamaConfig(
        vocab_size=shape.vocab_size,
        hidden_size=shape.width,
        intermediate_size=shape.ffn_width,
        num_hidden_layers=shape.layers,
        num_attention_heads=shape.heads,
        num_key_value_heads=shape.kv_heads,
        tie_word_embeddings=shape.tied,
        max_position_embeddings=shape.context,
        use_cache=False,
    )
    with torch.device(kind):
        model = LlamaForCausalLM(config)
    assert model.num_parameters() == shape.parameters
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-4, fused=True)
    forward = torch.compile(model) if compiled else model
    share = Share(0, 1, job.settings.micro_batch_tokens or 1)
    steps = [job.source.training(job.schedule.step(n + 1), share) for n in range(job.schedule.steps)]
    rows = [[batch.tokens.to(kind) for batch in batches] for batches in steps]

    def take(number: int) -> None:
        for tokens in rows[number - 1]:
            with torch.autocast(kind, torch.bfloat16, enabled=job.settings.precision == "bf16"):
                loss = forward(tokens, labels=tokens).loss
            (loss / len(rows[number - 1])).backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        optimizer.zero_grad()

    return time_steps(job, take)


def synthetic_run(folder: Path) -> Path:
    """Random bytes, in documents about as long as web pages."""
    sys.path.append(str(Path(__file__).resolve().parents[1]))
    from tests.training.shards import write_run

    draw = np.random.RandomState(0)
    lengths = draw.lognormal(6.6, 1.1, 1000).astype(int)
    return write_run(
        folder, [draw.randint(256, size=length).tolist() for length in lengths], shard_documents=1000
    )


def compare(job: Job, contenders: dict[str, Callable[[Job], tuple[float, int]]], rounds: int) -> None:
    results: dict[str, list[tuple[float, int]]] = {name: [] for name in contenders}
    for _ in range(rounds):
        for name, contender in contenders.items():
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
                results[name].append(pool.submit(contender, job).result())
    medians = {
        name: [statistics.median(column) for column in zip(*runs, strict=True)]
        for name, runs in results.items()
    }
    peak, flops = peak_flops(job.hardware.name), job.shape.flops_per_token(job.settings.sequence_length)
    ours = medians["crawlmill"]
    for name, (rate, memory) in medians.items():
        mfu = f"MFU {rate * flops / peak:5.1%}" if peak else ""
        ratios = f"crawlmill: {ours[0] / rate:.2f}x the speed, {ours[1] / memory:.2f}x the memory"
        print(
            f"  {name:22} {rate:9,.0f} tokens/s {memory / 1e9:6.2f} GB  {mfu}", ratios * (name != "crawlmill")
        )
    estimate = Memory.of(job.shape, job.settings, job.hardware, 1).at(job.settings.micro_batch_tokens or 1)
    print(f"  The preflight's estimate: {estimate / 1e9:.2f} GB", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, help="a run folder (default: synthetic documents)")
    parser.add_argument("--preset", action="append", help="default: tiny and 124m, or on a GPU 124m and 1b")
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    parser.add_argument("--rounds", type=int, help="default: 3, or on a GPU 1")
    parser.add_argument("--compiled-peer", action="store_true", help="also transformers under torch.compile")
    options = parser.parse_args()
    hardware = Hardware.detect()
    os.environ.update(HUGE_PAGES)  # the ranks have them, so the peer does too
    contenders = {"crawlmill": run_crawlmill, "transformers": run_transformers}
    if options.compiled_peer:
        contenders["transformers, compiled"] = partial(run_transformers, compiled=True)
    with tempfile.TemporaryDirectory() as scratch:
        data = options.data or synthetic_run(Path(scratch) / "data")
        for number, preset in enumerate(options.preset or CASES[hardware.kind]):
            changes = CASES[hardware.kind].get(preset, {"steps": 5}) | dict(map(parse_override, options.set))
            settings = load_settings("pretrain", preset, changes)
            job = preflight(
                Request("pretrain", settings, str(data), f"{scratch}/out-{number}", ranks=1, yes=True),
                hardware,
            )
            print(
                f"{preset}: {job.shape.parameters:,} parameters, rows of {settings.sequence_length:,}, "
                f"{job.settings.micro_batch_tokens:,} tokens a pass, {job.settings.precision}, "
                f"{hardware.name}, torch {torch.__version__}",
                flush=True,
            )
            compare(job, contenders, options.rounds or (1 if hardware.kind == "cuda" else 3))


if __name__ == "__main__":
    main()
