"""Whole runs of every stage, to be trained on one rank and under other layouts."""

import threading
from contextlib import ExitStack
from functools import partial
from unittest import mock

import pytest
import torch

from tests.runs import write_jsonl
from tests.training import runs
from tests.training.objectives.test_dpo import PAIRS
from tests.training.shards import byte_tokenizer
from training.accounts.journal import Journal
from training.launch.folder import claimed
from training.launch.job import read_record
from training.loop.run import Run, Watcher
from training.loop.saving.export import export
from training.model.hub_files import save_model
from training.model.shape import RewardShape

# Adam's usual epsilon would turn the rounding of a tiny gradient into a whole step.
COMMON = {"steps": 2, "lr": 3e-3, "adam_eps": 1e-4, "tune": False, "recheck_every": 0}
ODD_ROWS = {"sequence_length": 31, "batch_tokens": 5 * 31, "micro_batch_tokens": 3 * 31}
CHATS = {"batch_size": 3, "micro_batch_tokens": 300, "validation_share": 0.3}
EXPERTS = {"count": 4, "per_token": 2, "ffn_width": 16, "dense_layers": 1, "balance_rate": 0.02}
UNTIED = {"model.tied": False, "model.vocab_size": 321}
SAMPLING = {"answer_tokens": 3, "batch_size": 3, "micro_batch_tokens": 100}
CASES = {
    "documents": ("pretrain", ODD_ROWS | {"steps": 3, "anneal": {"tokens": 310, "checkpoints": 2}}),
    "causal experts": ("pretrain", ODD_ROWS | UNTIED | {"mask": "causal", "model.experts": EXPERTS}),
    "one kv head": ("pretrain", {"model.kv_heads": 1, "activation_checkpointing": True}),
    "bf16": ("pretrain", {"precision": "bf16", "model.layers": 1}),
    "compiled": ("pretrain", {"compile": True, "activation_checkpointing": True, "model.layers": 1}),
    "sft": ("sft", CHATS | {"optimizer": "muon"}),
    "dpo": ("dpo", CHATS),
    "reward": ("reward", CHATS),
    "ppo": ("ppo", SAMPLING | {"minibatches": 2}),
    "grpo": ("grpo", SAMPLING | {"answers": 2}),
}
OF_THE_MACHINE = ("tokens_per_second", "mfu", "memory_bytes", "waited_seconds")


def write_inputs(folder):
    runs.write_counting_run(folder / "pretrain", documents=40, validation=5)
    weights = runs.plain_model().state_dict().items()
    save_model(folder / "base", runs.SHAPE, weights, byte_tokenizer().for_chat(), torch.float32)
    scorer = runs.SHAPE.with_heads(RewardShape)
    weights = runs.plain_model(scorer).state_dict().items()
    save_model(folder / "scorer", scorer, weights, byte_tokenizer().for_chat(), torch.float32)
    pairs = [pair | {"prompt": f"{n} {pair['prompt']}"} for n in range(3) for pair in PAIRS]
    chats = [{"prompt": pair["prompt"], "completion": pair["chosen"]} for pair in pairs]
    prompts = [{"prompt": pair["prompt"]} for pair in pairs]
    for stage, rows in {"sft": chats, "dpo": pairs, "reward": pairs, "ppo": prompts, "grpo": prompts}.items():
        write_jsonl(folder / f"{stage}.jsonl", rows)
    return folder


def job_of(folder, case, out, ranks=1, **layout):
    stage, changes = CASES[case]
    settings, out = COMMON | changes | layout, folder / out / case
    if stage == "pretrain":
        return runs.job_for(folder / stage, out, ranks=ranks, **settings)
    reward = folder / "scorer" if stage in ("ppo", "grpo") else None
    return runs.job_for(
        folder / f"{stage}.jsonl", out, stage, ranks, folder / "base", reward=reward, **settings
    )


def train(world, jobs, one_step=()):
    """The jobs whose places are in `one_step` stop after a step."""
    for place, job in enumerate(jobs):
        with ExitStack() as stack:
            stack.enter_context(mock.patch("torch.compile", partial(torch.compile, backend="aot_eager")))
            if world.leads:
                stack.enter_context(claimed(job))
                Journal(job.out).begin_attempt(job.ranks, job.devices)
            world.wait_for_all()
            run, stop = Run(job, world, Watcher(print, lambda _: None, lambda: None)), threading.Event()
            if place in one_step:
                stop.set()
            run.resume()
            if run.train(stop):
                export(run)


def assert_same_run(found, expected, tolerance=1e-5):
    for row, wanted in zip(runs.metrics(found), runs.metrics(expected), strict=True):
        figures = ({k: v for k, v in each.items() if k not in OF_THE_MACHINE} for each in (row, wanted))
        assert next(figures) == pytest.approx(next(figures), rel=tolerance, abs=tolerance)
    torch.testing.assert_close(runs.weights(found), runs.weights(expected), atol=tolerance, rtol=0)
    record, wanted = (read_record(out).stages[-1] for out in (found, expected))
    assert record.validation and record.validation == pytest.approx(wanted.validation, tolerance, tolerance)
    assert record.validation_by_group == pytest.approx(wanted.validation_by_group, tolerance)
    assert (record.tokens, record.usage.flops) == (wanted.tokens, wanted.usage.flops)
