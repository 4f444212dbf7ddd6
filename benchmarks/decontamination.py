"""Plant GSM8K and ARC items in real pages: are all found, is any clean page flagged, and at what cost?

Exits with 1 if a planted item is missed or a clean page is flagged.
"""

import argparse
import gzip
import json
import random
import sys
import textwrap
import time
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from pipeline.decontamination.stage import ITEMS, Decontaminate, DecontaminateSettings
from pipeline.extraction.page import extract_text
from pipeline.stage import PROSE

BENCHMARKS = ("gsm8k_test.jsonl.gz", "arc_easy.jsonl.gz")
BATCH_ROWS = 128


def read_jsonl(path: Path) -> list[dict]:
    with gzip.open(path, "rt", encoding="utf-8") as lines:
        return [json.loads(line) for line in lines]


def disguised(row: dict, draw: random.Random) -> str:
    """As a page might show the item: a quiz's question comes with its choices, but not in their order."""
    text = row.get("question") or row["query"].removeprefix("Question: ")
    choices, labels = row.get("choices", []), draw.choice(["ABCDE", "12345", "•••••"])
    for label, choice in zip(labels, draw.sample(choices, len(choices)), strict=False):
        text += f" {label}) {choice}"
    text = draw.choice([str.upper, str.lower, str.title, str.swapcase])(text).replace("'", "’")
    lines = textwrap.wrap(text, draw.randint(20, 70))
    return draw.choice(["\n", "\r\n", " \n  "]).join(lines).replace(" ", draw.choice([" ", "  ", "\xa0"]))


def plant(folder: Path, pages: list[str], each: int | None, seed: int = 0) -> tuple[list[str], list[str]]:
    """Pages with one item each, and those items' names. None takes every item of each benchmark."""
    draw, texts, names = random.Random(seed), [], []
    for benchmark in BENCHMARKS:
        rows = list(enumerate(read_jsonl(folder / benchmark), 1))
        for number, row in draw.sample(rows, each or len(rows)):
            words = draw.choice(pages).split(" ")
            words.insert(draw.randint(0, len(words)), disguised(row, draw))
            texts.append(" ".join(words))
            names.append(f"{benchmark}#{number}")
    return texts, names


def items_found(stage: Decontaminate, texts: list[str]) -> tuple[list[list[str]], float]:
    """For each text, and the CPU seconds for all."""
    kinds = [PROSE * (text.count("\n") + 1) for text in texts]
    batches = pa.table({"text": texts, "line_kinds": kinds}).to_batches(BATCH_ROWS)
    stage.apply(batches[0])
    started = time.process_time()
    columns = [stage.apply(batch).columns[ITEMS] for batch in batches]
    seconds = time.process_time() - started
    return [items or [] for column in columns for items in column.to_pylist()], seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=Path("../shared/data"), help="holds pages/ and text/")
    data = parser.parse_args().data
    if not (files := sorted(data.glob("pages/*.parquet"))):
        parser.error(f"{data} has no pages/*.parquet. Name the folder that does with --data.")
    rows = (row for file in files for row in pq.read_table(file, columns=["html", "url"]).to_pylist())
    pages = [extract_text(row["html"], row["url"]) for row in rows]
    pages += [row["text"] for row in read_jsonl(data / "text" / "dolma_cc_2019_unlabelled.jsonl.gz")]
    pages = [page for page in pages if page]

    settings = DecontaminateSettings(benchmarks=[str(data / "text" / name) for name in BENCHMARKS])
    stage = Decontaminate(settings)
    entries = stage.benchmarks.matcher.entries
    print(f"{len(entries):,} items, {sum(not entry.checkable for entry in entries)} too short to check")
    found, seconds = items_found(stage, pages)
    flagged, size = sum(map(bool, found)), sum(len(page.encode()) for page in pages) / len(pages)
    print(f"clean pages flagged: {flagged} of {len(pages):,}, which have {size:,.0f} bytes each")
    print(f"CPU: {1000 * seconds / len(pages):.3f} ms a page")
    missed = {}
    for each in (100, None):
        texts, names = plant(data / "text", pages, each)
        found, _ = items_found(stage, texts)
        missed[each] = [name for name, items in zip(names, found, strict=True) if name not in items]
        print(f"planted items found: {len(names) - len(missed[each]):,} of {len(names):,}", *missed[each])
    sys.exit(bool(flagged or missed[100]))


if __name__ == "__main__":
    main()
