"""New tokens a second of crawlmill's generation, beside transformers' `generate` on the same model.

They take turns in one process. docs/training-speed.md has the method and figures.
"""

import argparse
import statistics
import time
from collections.abc import Callable
from functools import partial

import torch
from transformers import AutoModelForCausalLM

from training.inference.generate import GREEDY, Sampling, generate
from training.model.hub_config import locate_model
from training.model.hub_files import load_model

QUESTIONS = [
    "Why is the sky blue?",
    "Write a short poem about a lighthouse keeper who has never seen a ship.",
    "What is 17 times 23?",
    "Explain to a child how bees make honey, and why they go to the trouble.",
    "Name three rivers in Africa.",
    "My bread does not rise. I use cold water, old yeast and a lot of salt. What should I change first?",
    "Translate 'good morning' into French.",
    "What is the difference between a list and a tuple in Python?",
]
# Prompts, answers to each, and the sampling.
CASES = {
    "1 prompt, greedy": (1, 1, GREEDY),
    "8 prompts, greedy": (8, 1, GREEDY),
    "4 prompts x 8, sampled": (4, 8, Sampling(temperature=1)),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--max-tokens", type=int, default=64)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    folder = locate_model(options.model, offline=False)
    model, tokenizer = load_model(str(folder))
    weight, stops = model.embed_tokens.weight, tokenizer.stop_ids
    peer = AutoModelForCausalLM.from_pretrained(folder, dtype=weight.dtype).to(weight.device)

    def ours(prompts: list[list[int]], sampling: Sampling) -> list[list[int]]:
        return generate(model, prompts, tokenizer, options.max_tokens, sampling)

    def theirs(prompts: list[list[int]], sampling: Sampling) -> list[list[int]]:
        longest = max(map(len, prompts))
        padded = torch.tensor([[-1] * (longest - len(ids)) + ids for ids in prompts], device=weight.device)
        sampled = (
            {"temperature": sampling.temperature, "top_k": 0, "top_p": 1.0} if sampling.temperature else {}
        )
        made = peer.generate(
            padded.clamp(min=0),
            attention_mask=(padded >= 0).long(),
            max_new_tokens=options.max_tokens,
            eos_token_id=stops,
            pad_token_id=stops[0],
            do_sample=bool(sampled),
            **sampled,
        )
        rows = made[:, longest:].tolist()
        return [next((ids[: n + 1] for n, id_ in enumerate(ids) if id_ in stops), ids) for ids in rows]

    print(f"{options.model}, {weight.dtype}, {weight.device}, {torch.get_num_threads()} thread(s)")
    for name, (count, copies, sampling) in CASES.items():
        chats = [[{"role": "user", "content": text}] for text in QUESTIONS[:count] for _ in range(copies)]
        prompts = [tokenizer.render_chat(chat, add_generation_prompt=True).ids.tolist() for chat in chats]
        contenders = [partial(contender, prompts, sampling) for contender in (ours, theirs)]
        warmed = [contender() for contender in contenders]
        rates = [[rate(contender) for contender in contenders] for _ in range(options.rounds)]
        own, peers = map(statistics.median, zip(*rates, strict=True))
        same = "" if sampling.temperature else f"  same tokens: {warmed[0] == warmed[1]}"
        print(
            f"  {name:24} {own:7,.1f} tokens/s, transformers {peers:7,.1f}: {own / peers:.2f}x{same}",
            flush=True,
        )


def rate(contender: Callable[[], list[list[int]]]) -> float:
    started = time.perf_counter()
    return sum(map(len, contender())) / (time.perf_counter() - started)


if __name__ == "__main__":
    main()
