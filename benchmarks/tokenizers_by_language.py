"""Extend GPT-2's vocabulary on SIB-200's train split, and count the tokens of its test split.

Exits with 1 unless each Indian language's tokens at least halve, English gains under 1%, and every text
decodes exactly.
"""

import argparse
import gzip
import json
import sys
import time
from pathlib import Path

from core.markdown import TextTable, markdown_table
from tokenizer.compression import measure
from tokenizer.vocabulary import Tokenizer

ADDED = 28_000
INDIAN = {
    "asm", "ben", "guj", "hin", "kan", "kas", "mai", "mal", "mar", "mni", "npi", "ory", "pan", "san", "sat",
    "snd", "tam", "tel", "urd",
}  # fmt: skip


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shared", type=Path, default=Path("../shared"))
    with gzip.open(parser.parse_args().shared / "data/text/multilingual.jsonl.gz") as lines:
        rows = [json.loads(line) for line in lines]
    train = [row["text"] for row in rows if row["split"] == "train"]
    gpt2 = Tokenizer.load("gpt2")
    tokenizers = {"gpt2": gpt2}
    for name, make in {
        "extend": lambda: gpt2.extended(train, ADDED),
        "extend --ascii": lambda: gpt2.extended(train, ADDED, ascii_too=True),
        "train": lambda: Tokenizer.train(train, 32_768),
    }.items():
        started = time.process_time()
        tokenizers[name] = make()
        print(
            f"{name}: {tokenizers[name].vocab_size:,} ids in {time.process_time() - started:.0f} CPU-seconds"
        )

    found = measure(tokenizers, ((row["lang"], row["text"]) for row in rows if row["split"] == "test"))
    old, new = found["gpt2"].languages, found["extend"].languages
    left = {language: new[language].tokens / old[language].tokens for language in old}
    indian = [language for language in old if language[:3] in INDIAN]
    table = [
        [
            language,
            *(f"{one.languages[language].characters_per_token:.2f}" for one in found.values()),
            f"{left[language]:.1%}",
        ]
        for language in dict.fromkeys(["eng_Latn", *indian, *old])
    ]
    print(markdown_table(TextTable(["Language", *found, "Tokens left by extend"], table, range(1, 6))))
    together = sum(new[name].tokens for name in indian) / sum(old[name].tokens for name in indian)
    worst = max(left[language] for language in indian)
    inexact = sum(one.total.inexact_texts for one in found.values())
    print(f"Indian languages keep {together:.1%} of their tokens, and none over {worst:.1%}.")
    print(f"English has {new['eng_Latn'].tokens:,} for {old['eng_Latn'].tokens:,}. Inexact texts: {inexact}.")
    return int(worst > 0.5 or left["eng_Latn"] >= 1.01 or inexact > 0)


if __name__ == "__main__":
    sys.exit(main())
