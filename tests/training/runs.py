"""Small training runs: supervised as the command does it, in this process, or a function on some ranks."""

import dataclasses
import json
import os
import random
import signal
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from unittest import mock

import torch
from safetensors.torch import load_file
from torch.distributed.checkpoint import FileSystemWriter

from tests.training.shards import byte_tokenizer, write_run
from training.accounts.journal import Journal
from training.config.presets import load_settings
from training.launch.crew import fork_server, rank_environment
from training.launch.folder import claimed
from training.launch.hardware import Hardware
from training.launch.preflight import Request, preflight
from training.launch.rank import train_rank
from training.launch.supervisor import supervise
from training.loop.world import joined
from training.model.hub_files import save_model
from training.model.llama import Llama
from training.model.shape import Shape
from training.model.weights import fill, random_rows

CPU = Hardware("cpu", "CPU", 1, 16 * 10**9)
SHAPE = Shape(layers=2, width=64, ffn_width=96, heads=4, kv_heads=2, vocab_size=320, tied=True, context=256)
PRETRAIN = {"model": SHAPE.model_dump(), "sequence_length": 32, "batch_tokens": 160, "lr": 3e-3, "steps": 8}


def write_counting_run(folder, documents=300, seed=0, stride=1, validation=12):
    """Each document counts up from a random byte, so all but its first and last tokens can be learnt."""
    draw = random.Random(seed)

    def document():
        start = draw.randrange(64)
        return [(start + stride * n) % 64 for n in range(draw.randrange(3, 60))]

    return write_run(folder, [document() for _ in range(documents)], [document() for _ in range(validation)])


def plain_model(shape=SHAPE, seed=0):
    model = Llama(shape)
    fill(model, random_rows(model, seed, torch.device("cpu")))
    return model


def write_model(folder, shape=SHAPE, model=None):
    model = model or plain_model(shape)
    save_model(folder, shape, model.state_dict().items(), byte_tokenizer(), torch.float32)
    return folder


def job_for(
    data,
    out,
    stage="pretrain",
    ranks=1,
    base=None,
    hardware=CPU,
    yes=False,
    reward=None,
    judge=None,
    **changes,
):
    """On the made-up `CPU` it tunes only if asked, as each new shape would cost a second or more."""
    usual = {"tune": hardware is not CPU} | (PRETRAIN if stage == "pretrain" else {})
    settings = load_settings(stage, None, usual | changes)
    return preflight(
        Request(stage, settings, str(data), str(out), base, ranks, True, yes, reward and str(reward), judge),
        hardware,
    )


def supervised(job, stop=None):
    """What the run said."""
    said = []
    supervise(job, said.append, stop)
    return said


def train_here(job):
    """One rank, in this process, where a test can reach into it."""
    said = []
    with alone(job.hardware.kind) as world, claimed(job):
        Journal(job.out).begin_attempt(1, 1)
        train_rank(job, world, lambda kind, text: said.append(text) if kind == "say" else None)
    return said


@contextmanager
def alone(kind="cpu"):
    with tempfile.TemporaryDirectory() as folder, mock.patch.dict(os.environ, rank_environment(0, 1)):
        try:
            with joined(kind, f"file://{folder}/rendezvous", 60) as world:
                yield world
        finally:
            if torch.distributed.is_initialized():
                torch.distributed.destroy_process_group()


def on_ranks(ranks, function, *arguments):
    """Each rank's result of `function(world, *arguments)`."""
    with tempfile.TemporaryDirectory() as folder, ProcessPoolExecutor(ranks, fork_server()) as pool:
        calls = [pool.submit(_as_rank, rank, ranks, folder, function, arguments) for rank in range(ranks)]
        return [call.result() for call in calls]


def _as_rank(rank, ranks, folder, function, arguments):
    os.environ.update(rank_environment(rank, ranks))
    torch.set_num_threads(1)
    with joined("cpu", f"file://{folder}/rendezvous", 120) as world:
        return function(world, *arguments)


@dataclasses.dataclass
class Sabotaged:
    """A source that signals its own rank when `step` is read, once the checkpoint of `saved` is whole."""

    source: object
    out: Path
    step: int
    signal: signal.Signals
    rank: int = 0
    saved: int = 0
    once: bool = True

    def training(self, step, share):
        mark = self.out / "sabotaged"
        if (step.number, share.rank) == (self.step, self.rank) and not (self.once and mark.exists()):
            while (
                self.saved and not (self.out / f"checkpoints/step-{self.saved:08d}/checkpoint.json").exists()
            ):
                time.sleep(0.01)
            mark.touch()
            os.kill(os.getpid(), self.signal)
        return self.source.training(step, share)

    def validation(self, *arguments):
        return self.source.validation(*arguments)


@dataclasses.dataclass
class SlowDisk:
    """A source whose rank takes `seconds` over each checkpoint, and writes all the while."""

    source: object
    seconds: int

    def training(self, step, share):
        write_data = FileSystemWriter.write_data

        def slowly(*arguments):
            for _ in range(10 * self.seconds):
                Path(os.devnull).write_bytes(bytes(1 << 20))
                time.sleep(0.1)
            return write_data(*arguments)

        if step.number == 1:
            FileSystemWriter.write_data = slowly
        return self.source.training(step, share)

    def validation(self, *arguments):
        return self.source.validation(*arguments)


def sabotaged(job, step, sent, **options):
    return dataclasses.replace(job, source=Sabotaged(job.source, job.out, step, sent, **options))


def metrics(out, name=None):
    rows = [json.loads(line) for line in (out / "metrics.jsonl").read_text().splitlines()]
    return [row[name] for row in rows if name in row] if name else rows


def events(out, name=None):
    rows = [json.loads(line) for line in (out / "events.jsonl").read_text().splitlines()]
    return [row for row in rows if name in (None, row["event"])]


def weights(out):
    return load_file(out / "model" / "model.safetensors")
