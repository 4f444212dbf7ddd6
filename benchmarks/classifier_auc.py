"""Train each kind of quality classifier, and compare them on DCLM's pages with human labels.

No model learns from those pages. The even rows are for development, and the odd ones for the docs.
Models that are already in --work are used as they are.
"""

import argparse
import random
import sys
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import orjson

from classifiers.judges import Cascade, Judge
from classifiers.learning.report import auc, auc_within, length_bands
from classifiers.rebuilding import corpora
from classifiers.rebuilding.quality import RAW_CRAWL, labelled_pages
from crawlmill import cli
from pipeline.filters.build_models import extract
from pipeline.filters.quality import QualitySettings

RESAMPLES = 2000


def write_inputs(data: Path, work: Path) -> None:
    pages = {name: corpora.read_pages(data, name, extract) for name in ("wcxb_dev", "trafilatura_eval")}
    labelled = labelled_pages(data, pages)
    raw = [row["text"] for row in corpora.read_rows(data, RAW_CRAWL)]
    reference = [section for _, section in corpora.wikipedia_sections(data)]
    for row in corpora.read_rows(data, "oasst1_en_validation_messages"):
        if row["role"] == "assistant" and not row["deleted"] and len(row["text"]) > 500:
            reference.append(row["text"])
    # Short runs of lines, so that the student reads little more than the teacher does.
    rng = random.Random(0)
    unlabelled = [corpora.window(e.text, "", 600, rng)[0] for e in labelled for _ in range(2)]
    files = {
        "reference": [{"text": text} for text in reference],
        "crawl": [{"text": text} for text in raw],
        "unlabelled": [{"text": text} for text in dict.fromkeys(unlabelled)],
        "labels": [
            {"text": e.text, "score": float(e.label), "labelled_by": "model:rubric"} for e in labelled
        ],
    }
    for name, rows in files.items():
        (work / f"{name}.jsonl").write_bytes(b"".join(orjson.dumps(row) + b"\n" for row in rows))


def train_missing(work: Path, base: str) -> None:
    labels = ["--labels", work / "labels.jsonl"]
    calls = {
        "transformer": [*labels, "--base", base, "--max-tokens", 128],
        "distilled": ["--teacher", work / "transformer", "--crawl", work / "unlabelled.jsonl"],
        "from-reference": ["--reference", work / "reference.jsonl", "--crawl", work / "crawl.jsonl"],
        "from-labels": labels,
    }
    for name, flags in calls.items():
        if not (work / name / "report.json").exists():
            start = time.process_time()
            if code := cli.main(
                ["classifier", "train", "quality", *map(str, [*flags, "--out", work / name])]
            ):
                sys.exit(code)
            print(f"{name}: {time.process_time() - start:.0f} CPU seconds\n", flush=True)


def interval(figure: Callable[[np.ndarray], float | None], rows: int) -> str:
    """The figure, and its 95% bootstrap interval."""
    resampled = [figure(chosen) for chosen in np.random.default_rng(0).integers(rows, size=(RESAMPLES, rows))]
    low, high = np.percentile(resampled, [2.5, 97.5])
    return f"{figure(np.arange(rows)):.3f} ({low:.2f} to {high:.2f})"


def compare(rows: list[dict], work: Path) -> None:
    texts, good = [row["text"] for row in rows], np.array([int(row["label"]) == 1 for row in rows])
    lengths = np.array([len(text) for text in texts])
    bands = length_bands(lengths)

    def show(name: str, scores: np.ndarray, cost: str) -> None:
        whole = interval(lambda n: auc(good[n], scores[n]), len(rows))
        gain = interval(lambda n: auc(good[n], scores[n]) - auc(good[n], lengths[n]), len(rows))
        within = interval(lambda n: auc_within(good[n], scores[n], bands[n]), len(rows))
        print(f"| {name} | {whole} | {gain} | {within} | {cost} |", flush=True)

    print(
        "| Model | AUC | Gain over length | AUC within length bands | CPU ms a page |\n|---|---|---|---|--:|"
    )
    show("length alone", lengths, "")
    names = ("from-reference", "from-labels", "transformer", "distilled")
    judges = {name: Judge.find("quality", str(work / name), True, "--work") for name in names}
    judges["bundled"] = Judge.find("quality", "bundled", True, "--work")
    for judge in judges.values():
        judge.scores(["Loading a model is not counted."])
    pairs = [(name, None) for name in judges] + [("distilled", "transformer"), ("bundled", "transformer")]
    for fast, slow in pairs:
        start = time.process_time()
        scores, _, sent = Cascade(judges[fast], judges.get(slow), QualitySettings().uncertain).scores(texts)
        cost = f"{(time.process_time() - start) * 1000 / len(texts):.2f}"
        show(f"{fast}, then {slow} for {sent.mean():.0%}" if slow else fast, scores[:, 1], cost)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shared", type=Path, default=Path("../shared"))
    parser.add_argument("--work", type=Path, default=Path("runs/classifiers"), help="for inputs and models")
    parser.add_argument("--base", default="FacebookAI/roberta-base", help="to fine-tune")
    parser.add_argument("--rows", choices=["even", "odd"], default="even")
    options = parser.parse_args()
    data = options.shared / "data"
    if not (data / "text" / "dclm_majority.jsonl.gz").is_file():
        parser.error(f"{data} has no text/dclm_majority.jsonl.gz. Name the shared folder with --shared.")
    options.work.mkdir(parents=True, exist_ok=True)
    if not (options.work / "labels.jsonl").exists():
        write_inputs(data, options.work)
    train_missing(options.work, options.base)
    rows = corpora.read_rows(data, "dclm_majority")[options.rows == "odd" :: 2]
    print(f"dclm_majority, {len(rows)} {options.rows} rows")
    compare(rows, options.work)


if __name__ == "__main__":
    main()
