"""Tokens a second and peak memory of crawlmill's trainer, beside transformers' Llama of the same shape.

Each contender gets a fresh process, and they take turns. docs/training-speed.md has the method and figures.
"""

import argparse
import dataclasses
import math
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
from typing import NamedTuple

import numpy as np
import torch

from core.user_yaml import parse_override
from training.accounts.devices import peak_flops
from training.accounts.kernels import KERNELS_FILE
from training.config.presets import load_settings
from training.data.sources import Share
from training.launch.crew import HUGE_PAGES, rank_environment
from training.launch.hardware import Hardware
from training.launch.job import Job
from training.launch.memory import Memory
from training.launch.preflight import Request, preflight
from training.loop.recheck import Recheck
from training.loop.run import Run, Watcher
from training.loop.sharding import DTYPES
from training.loop.world import joined, peak_memory
from training.tuning.before_training import tuned

WARM_STEPS = {"cpu": 1, "cuda": 2}
PEERS_LOGITS = 1_700_000_000  # the most in one pass for which transformers has room on 80 GB
LONG_RUN = 10_000  # steps
GPT2_ROWS, LLAMA_ROWS = 50_304, 128_256
CASES = {
    "cpu": {
        "tiny": {"model.vocab_size": LLAMA_ROWS, "steps": 21},
        "124m": {"model.vocab_size": LLAMA_ROWS, "batch_tokens": 2048, "steps": 3},
    },
    "cuda": {
        "124m": {"model.vocab_size": GPT2_ROWS, "micro_batch_tokens": 32_768, "steps": 8},
        "1b": {
            "model.vocab_size": LLAMA_ROWS,
            "micro_batch_tokens": 16_384,
            "batch_tokens": 131_072,
            "steps": 5,
        },
    },
}


class Result(NamedTuple):
    rate: float  # tokens a second, after the warm-up
    memory: int
    checks: str = ""


def time_steps(job: Job, take: Callable[[int], object]) -> Result:
    device, warm = torch.device(job.hardware.kind), WARM_STEPS[job.hardware.kind]
    for number in range(1, job.schedule.steps + 1):
        take(number)
        if number == warm:
            torch.get_device_module(device).synchronize()
            started = time.perf_counter()
    torch.get_device_module(device).synchronize()
    tokens = (job.schedule.steps - warm) * job.schedule.stretches[0].size
    return Result(tokens / (time.perf_counter() - started), peak_memory(device))


def run_crawlmill(job: Job) -> Result:
    """The real step: loader, FSDP, guard and optimizer. The first round also pays for the checks."""
    os.environ.update(rank_environment(0, 1))
    is_first, every = not (job.out / KERNELS_FILE).exists(), job.settings.recheck_every
    say = print if is_first else lambda _: None
    with (
        tempfile.TemporaryDirectory() as folder,
        joined(job.hardware.kind, f"file://{folder}/r", 600) as world,
    ):
        started = time.perf_counter()
        with tuned(rechecking(job, 0), world, say, lambda: None) as job:
            tuning = time.perf_counter() - started
            run = Run(job, world, Watcher(say, lambda _: None, lambda: None))
            run.resume()
            result = time_steps(job, lambda number: run.take(job.schedule.step(number)))
            if not (is_first and every):
                return result
            recheck = recheck_seconds(run)
            steps = LONG_RUN * job.schedule.stretches[0].size / result.rate
            share = (tuning + recheck * LONG_RUN / every) / steps
            checks = (
                f"Tuning took {tuning:.1f} s with no cache, and a recheck {recheck:.1f} s: {share:.2%} of "
                f"{LONG_RUN:,} steps. With a recheck, the peak is {peak_memory(world.device) / 1e9:.2f} GB."
            )
            return Result(result.rate, peak_memory(world.device), checks)


def rechecking(job: Job, every: int) -> Job:
    return dataclasses.replace(job, settings=job.settings.model_copy(update={"recheck_every": every}))


def recheck_seconds(run: Run) -> float:
    """Of the last step, taken once more. NaN if it could not be made."""
    job, seconds = rechecking(run.job, 1), [math.nan]

    def note(name: str, message: str | None, **details: float) -> None:
        if name == "rechecked":
            seconds.append(details["seconds"])
        elif message:
            print(message)

    run.recheck = Recheck(job, run.trainer, note)
    run.take(job.schedule.step(job.schedule.steps))
    return seconds[-1]


def run_transformers(job: Job, compiled: bool = False, attention: str = "sdpa") -> Result:
    """At its quickest: a plain causal mask, fused AdamW, and batches read beforehand."""
    from transformers import LlamaConfig, LlamaForCausalLM

    shape, kind, precision = job.shape, job.hardware.kind, job.settings.precision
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
        attn_implementation=attention,
    )
    with torch.device(kind):
        model = LlamaForCausalLM(config)
    assert model.num_parameters() == shape.parameters
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-4, fused=True)
    forward = torch.compile(model) if compiled else model
    pass_tokens = job.settings.micro_batch_tokens or 1
    while pass_tokens * shape.vocab_size > PEERS_LOGITS:
        pass_tokens //= 2
        print(f"  transformers takes {pass_tokens:,} tokens a pass, to fit.", flush=True)
    share = Share(0, 1, pass_tokens)
    steps = [job.source.training(job.schedule.step(n + 1), share) for n in range(job.schedule.steps)]
    rows = [[batch.tokens.to(kind) for batch in batches] for batches in steps]

    def take(number: int) -> None:
        for tokens in rows[number - 1]:
            with torch.autocast(kind, DTYPES[precision], enabled=precision != "fp32"):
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


def compare(job: Job, contenders: dict[str, Callable[[Job], Result]], rounds: int) -> None:
    results: dict[str, list[Result]] = {name: [] for name in contenders}
    for _ in range(rounds):
        for name, contender in contenders.items():
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
                results[name].append(pool.submit(contender, job).result())
    figures = {
        name: (statistics.median(run.rate for run in runs), max(run.memory for run in runs))
        for name, runs in results.items()
    }
    peak, flops = peak_flops(job.hardware.name), job.shape.flops_per_token(job.settings.sequence_length)
    ours = figures["crawlmill"]
    for name, (rate, memory) in figures.items():
        mfu = f"MFU {rate * flops / peak:5.1%}" if peak else ""
        ratios = f"crawlmill: {ours[0] / rate:.2f}x the speed, {ours[1] / memory:.2f}x the memory"
        print(
            f"  {name:29} {rate:9,.0f} tokens/s {memory / 1e9:6.2f} GB  {mfu}", ratios * (name != "crawlmill")
        )
    print(f"  {results['crawlmill'][0].checks}")
    estimate = Memory.of(job.shape, job.settings, job.hardware, 1).at(job.settings.micro_batch_tokens or 1)
    print(f"  The preflight's estimate: {estimate / 1e9:.2f} GB", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, help="a run folder (default: synthetic documents)")
    parser.add_argument("--preset", action="append", help="default: tiny and 124m, or on a GPU 124m and 1b")
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    parser.add_argument("--rounds", type=int, help="default: 3, or on a GPU 1")
    parser.add_argument("--compiled-peer", action="store_true", help="also transformers under torch.compile")
    parser.add_argument("--plain-peer", action="store_true", help="also transformers without SDPA")
    options = parser.parse_args()
    hardware = Hardware.detect()
    os.environ.update(HUGE_PAGES)  # the ranks have them, so the peer does too
    contenders = {"crawlmill": run_crawlmill, "transformers": run_transformers}
    if options.compiled_peer:
        contenders["transformers, compiled"] = partial(run_transformers, compiled=True)
    if options.plain_peer:
        contenders["transformers, plain attention"] = partial(run_transformers, attention="eager")
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["CRAWLMILL_KERNELS"] = f"{scratch}/kernels"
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
