"""Sample and choose for a run's prompts, a part at a time, in one process for each device."""

import os
import signal
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from dataclasses import dataclass
from functools import cache, partial
from multiprocessing import active_children
from multiprocessing.queues import SimpleQueue
from pathlib import Path

import orjson
import torch
from upath import UPath

from core import storage
from core.errors import RunError
from training.config.rl_settings import SampleSettings
from training.launch.crew import begin_child, fork_server
from training.launch.hardware import Hardware
from training.model.hub_files import load_model, within_memory
from training.rejection.choosing import choose
from training.rl.grading import Grader
from training.rl.playing import Player
from training.rl.prompts import PromptSource
from training.rl.tally import Tally

ANSWERS_IN_A_PART = 256  # a killed run loses no more on each device


@dataclass(frozen=True)
class Parts:
    model: Path
    source: PromptSource
    settings: SampleSettings
    folder: Path

    @property
    def all(self) -> list[range]:
        count, size = len(self.source.train), max(1, ANSWERS_IN_A_PART // self.settings.answers)
        return [range(first, min(first + size, count)) for first in range(0, count, size)]

    def file(self, part: range) -> Path:
        return self.folder / f"part-{part.start:09d}.json"


class _Worker:
    def __init__(self, parts: Parts, device: torch.device) -> None:
        model, tokenizer = load_model(str(parts.model), True, device)
        # As in training, a model of ours has only the context that its chats happened to need.
        context = max(model.shape.context, parts.settings.sequence_length)
        model.shape = model.shape.model_copy(update={"context": context})
        self._parts, self._grader = parts, Grader(parts.source.rewards, device)
        self._player = Player(model, tokenizer, parts.settings, parts.source.rewards.checks)

    @within_memory("lower sampling_rows")
    def make(self, part: range) -> range:
        settings, prompts = self._parts.settings, [self._parts.source.prompt(example) for example in part]
        groups = self._player.play(prompts, [[settings.seed, example] for example in part], settings.answers)
        self._grader.grade([prompt.task for prompt in prompts], groups)
        choices = [
            {"row": prompt.row, **vars(choose(len(prompt.task.messages), group, settings.min_reward))}
            for prompt, group in zip(prompts, groups, strict=True)
        ]
        tally = Tally.of(groups)
        if not part.start and "reward" not in tally.values:  # the rest would fare no better
            raise tally.none_scored()
        content = orjson.dumps({"choices": choices, "tally": vars(tally)})
        storage.write_bytes(UPath(self._parts.file(part)), content)
        return part


def make_parts(parts: Parts, missing: Sequence[range], hardware: Hardware, ranks: int) -> Iterator[range]:
    """Each, once its file is written."""
    if ranks == 1:
        yield from map(_Worker(parts, torch.device(hardware.kind)).make, missing)
        return
    context = fork_server()
    places = context.SimpleQueue()
    for rank in range(ranks):
        places.put(rank)
    threads = hardware.threads_of_a_rank(ranks)
    others = set(active_children())
    pool = ProcessPoolExecutor(
        ranks, context, _begin, (parts, hardware.kind, places, dict(os.environ), threads)
    )
    try:
        yield from pool.map(_make, missing)
    except BrokenProcessPool:
        raise RunError(
            "a sampling process died, perhaps for want of memory. Repeat the command to resume."
        ) from None
    finally:
        for worker in set(active_children()) - others:  # or Ctrl-C would wait for their parts
            worker.kill()
        pool.shutdown(cancel_futures=True)


_worker: Callable[[], _Worker]  # this process's. It loads at the first part, where an error reaches the user


def _begin(parts: Parts, kind: str, places: SimpleQueue, environment: dict[str, str], threads: int) -> None:
    global _worker
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    rank = places.get()
    begin_child(environment | {"LOCAL_RANK": str(rank)})
    torch.set_num_threads(threads)
    _worker = cache(partial(_Worker, parts, torch.device(kind, rank if kind == "cuda" else 0)))


def _make(part: range) -> range:
    return _worker().make(part)
