"""crawlmill's extractor beside trafilatura: CPU time and accuracy, page by page in one run.

The bundled model was trained on wcxb_dev, so only trafilatura's word F1 is given for that set.
`python -m pipeline.extraction.train` cross-validates crawlmill's.
Exits with 1 if crawlmill takes over a tenth of trafilatura's CPU, or has the lower snippet F1.
"""

import argparse
import sys
import time
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from statistics import mean
from typing import Any

import pyarrow.parquet as pq
import trafilatura

from classifiers.language import Py3langid
from pipeline.extraction.page import extract_text
from pipeline.extraction.scoring.labels import word_f1

MIN_CPU_RATIO = 10
EXTRACTORS: dict[str, Callable[[bytes, str], str]] = {
    "crawlmill": extract_text,
    "trafilatura": lambda html, url: trafilatura.extract(html, url=url, include_comments=False) or "",
}


def snippet_f1(texts: list[str], pages: list[dict[str, Any]]) -> float:
    """F1 over the snippets that must, and must not, be in each page's text."""
    right = wrong = 0
    for text, page in zip(texts, pages, strict=True):
        flat = " ".join(text.split())
        found = [" ".join(snippet.split()) in flat for snippet in page["must_have"] or []]
        leaks = [" ".join(snippet.split()) in flat for snippet in page["must_not_have"] or []]
        right, wrong = right + sum(found), wrong + found.count(False) + sum(leaks)
    return 2 * right / (2 * right + wrong)


def print_by_language(texts: dict[str, list[str]], pages: list[dict[str, Any]]) -> None:
    identifier, groups = Py3langid(), defaultdict(list)
    for number, page in enumerate(pages):
        code = next(iter(identifier.probabilities(" ".join(page["must_have"] or []), 1)), "")
        groups[code if code in ("de", "en") else "other"].append(number)
    for code, numbers in sorted(groups.items()):
        chosen = [pages[n] for n in numbers]
        scores = (f"{name} {snippet_f1([texts[name][n] for n in numbers], chosen):.3f}" for name in texts)
        print(f"  snippet F1, {code:<5} {len(numbers):>4} pages: {', '.join(scores)}")


def compare(path: Path, every: int) -> bool:
    pages = pq.read_table(path).to_pylist()[::every]
    texts, seconds = defaultdict(list), dict.fromkeys(EXTRACTORS, 0.0)
    for extract in EXTRACTORS.values():
        extract(pages[0]["html"], pages[0]["url"])  # loading and compiling stay outside the timing
    for first in range(0, len(pages), 50):  # in turns, so that both meet the same load on the machine
        for name, extract in EXTRACTORS.items():
            start = time.process_time()
            texts[name] += [extract(page["html"], page["url"]) for page in pages[first : first + 50]]
            seconds[name] += time.process_time() - start

    ratio = seconds["trafilatura"] / seconds["crawlmill"]
    met = ratio >= MIN_CPU_RATIO
    print(f"{path.stem}: {len(pages)} pages, CPU ratio {ratio:.1f}")
    f1 = {} if path.stem == "wcxb_dev" else {name: snippet_f1(texts[name], pages) for name in EXTRACTORS}
    for name in EXTRACTORS:
        line = f"  {name:<12} {1000 * seconds[name] / len(pages):5.1f} ms a page"
        print(f"{line}, snippet F1 {f1[name]:.3f}" if f1 else line, flush=True)
    if f1:
        met &= f1["crawlmill"] >= f1["trafilatura"]
        print_by_language(texts, pages)
    scores = defaultdict(list)
    for text, page in zip(texts["trafilatura"], pages, strict=True):
        if page["main_text"]:
            score = word_f1(text, page["main_text"])
            scores[page["page_type"]].append(score)
            scores["all"].append(score)
    for kind, values in sorted(scores.items()):
        print(f"  trafilatura's word F1, {kind:<14} {mean(values):.3f}")
    return met


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=Path("../shared/data"), help="holds pages/*.parquet")
    parser.add_argument("--every", type=int, default=1, help="use every n-th page")
    args = parser.parse_args()
    paths = [args.data / "pages" / f"{name}.parquet" for name in ("trafilatura_eval", "wcxb_dev")]
    if missing := [path for path in paths if not path.is_file()]:
        parser.error(f"{missing[0]} is missing. Name the folder that holds pages/ with --data.")
    met = [compare(path, max(args.every, 1)) for path in paths]
    sys.exit(0 if all(met) else "A bar is MISSED.")


if __name__ == "__main__":
    main()
