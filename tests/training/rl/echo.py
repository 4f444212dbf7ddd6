"""A toy task: repeat the digit that ends the prompt. The starting model is right about half of the time."""

import functools
import random
import tempfile
from pathlib import Path

import torch

from tests.runs import write_jsonl
from tests.training import runs
from training.model.hub_files import load_model
from training.model.shape import Shape

DIGITS = "1234"
SHAPE = Shape(layers=1, width=32, ffn_width=64, heads=2, kv_heads=2, vocab_size=320, tied=True, context=64)
# Chats without headers, since short sequences make quick tests.
TEMPLATE = (
    "{% for m in messages %}{{ m.content }}{{ eos_token if m.role == 'assistant' else '=' }}{% endfor %}"
)
SAMPLING = {"answer_tokens": 3, "sequence_length": 64}
_folder = tempfile.TemporaryDirectory(prefix="crawlmill-echo-")


def questions(first, count):
    """Each is used once, so those of different ranges are held out from each other."""
    every = [
        f"{a}{b}{c} {digit}" for a in "abcdefgh" for b in "ijklmnop" for c in "qrstuvwx" for digit in DIGITS
    ]
    random.Random(0).shuffle(every)
    return every[first : first + count]


def write_prompts(file, count=256, checked=True):
    rows = [
        {"question": text, **({"answer": f"#### {text[-1]}"} if checked else {})}
        for text in questions(0, count)
    ]
    return write_jsonl(file, rows)


def write_rankings(file, count=320):
    rows = [
        {"prompt": text, "answers": list(DIGITS), "scores": [int(digit == text[-1]) for digit in DIGITS]}
        for text in questions(300, count)
    ]
    return write_jsonl(file, rows)


@functools.cache
def chat_model():
    folder = Path(_folder.name)
    base = runs.write_model(folder / "base", SHAPE)
    (base / "chat_template.jinja").write_text(TEMPLATE)
    rows = [
        {"prompt": text, "completion": digit}
        for text in questions(700, 300)
        for digit in DIGITS + text[-1] * 2
    ]
    data = write_jsonl(folder / "chats.jsonl", rows)
    runs.train_here(runs.job_for(data, folder / "sft", "sft", base=base, lr=1e-2, steps=100, batch_size=32))
    return folder / "sft" / "model"


@functools.cache
def reward_model():
    folder = Path(_folder.name)
    data = write_rankings(folder / "rankings.jsonl")
    job = runs.job_for(data, folder / "reward", "reward", base=chat_model(), lr=1e-2, steps=80, batch_size=8)
    runs.train_here(job)
    return job.model_folder


@torch.no_grad()
def chance_of_being_right(folder):
    """The expected reward on prompts that nothing has trained on, worked out without sampling."""
    model, tokenizer = load_model(str(folder), device="cpu")
    chats = [
        [{"role": "user", "content": text}, {"role": "assistant", "content": text[-1]}]
        for text in questions(1500, 100)
    ]
    ids = torch.tensor([tokenizer.render_chat(chat).ids.tolist() for chat in chats])
    chances = model(ids[:, :-1])[:, -2:, : tokenizer.vocab_size].softmax(2).gather(2, ids[:, -2:, None])
    return chances.prod(1).mean().item()


def job(folder, stage, out="out", ranks=1, reward=None, data=None, **changes):
    data = data or write_prompts(folder / "prompts.jsonl", checked=reward is None)
    settings = SAMPLING | {"lr": 2e-3, "steps": 6, "batch_size": 5} | changes
    return runs.job_for(data, folder / out, stage, ranks, chat_model(), reward=reward, **settings)
