"""Cross-validate the block scorer on the WCXB development split, then rebuild the bundled model."""

import argparse
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from statistics import mean
from urllib.parse import urlsplit

import pyarrow.parquet as pq

from pipeline.extraction.learning.fitting import Example, fit_scorer, fold_of
from pipeline.extraction.page import to_utf8
from pipeline.extraction.parsing.document import parse
from pipeline.extraction.parsing.slimming import slim
from pipeline.extraction.rendering import render
from pipeline.extraction.scoring.labels import word_f1
from pipeline.extraction.scoring.layout import Layout
from pipeline.extraction.scoring.scorer import BUNDLED
from pipeline.extraction.selection import choose

_SECOND_LEVELS = frozenset({"ac", "co", "com", "edu", "gov", "net", "org"})


@dataclass(frozen=True)
class Page:
    url: str
    kind: str
    reference: str
    example: Example | None  # None for a page without text


def site_of(url: str) -> str:
    """The registered domain, near enough: a site's subdomains often share a template."""
    labels = (urlsplit(url).hostname or "").split(".")
    has_second_level = len(labels) > 2 and len(labels[-1]) == 2 and labels[-2] in _SECOND_LEVELS
    return ".".join(labels[-3 if has_second_level else -2 :])


def read_pages(path: Path) -> list[Page]:
    pages = []
    for batch in pq.ParquetFile(path).iter_batches(32, columns=["url", "html", "main_text", "page_type"]):
        for row in batch.to_pylist():
            url, reference = row["url"] or "", row["main_text"]
            if reference:
                document = parse(slim(to_utf8(row["html"], url=url)))
                example = (
                    Example.of(site_of(url), Layout(document), reference) if len(document.blocks) else None
                )
                pages.append(Page(url, row["page_type"], reference, example))
    return pages


def cross_validate(pages: list[Page], folds: int) -> dict[str, list[float]]:
    """Word F1 of each page's final text by page type, from scorers that never saw its site."""
    scores = defaultdict(list)
    for fold in range(folds):
        scorer = fit_scorer(
            [p.example for p in pages if p.example and fold_of(site_of(p.url), folds) != fold]
        )
        for page in pages:
            if fold_of(site_of(page.url), folds) == fold:
                layout = page.example and page.example.page
                text = render(layout, choose(layout, scorer.probabilities(layout))).text if layout else ""
                scores[page.kind].append(word_f1(text, page.reference))
    return scores


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--data", type=Path, default=Path("../shared/data"), help="holds pages/wcxb_dev.parquet"
    )
    parser.add_argument("--folds", type=int, default=5, help="0 skips the cross-validation")
    parser.add_argument("--out", type=Path, default=BUNDLED, help="where to write the model")
    args = parser.parse_args()
    path = args.data / "pages" / "wcxb_dev.parquet"
    if not path.is_file():
        parser.error(f"{path} is missing. Name the folder that holds pages/wcxb_dev.parquet with --data.")
    if args.folds < 0 or args.folds == 1:
        parser.error("--folds is 0, or at least 2.")
    pages = read_pages(path)
    if args.folds:
        scores = cross_validate(pages, args.folds)
        print(f"Word F1 in {args.folds} folds, each site in one:")
        for kind, values in [
            *sorted(scores.items()),
            ("all", [f1 for group in scores.values() for f1 in group]),
        ]:
            print(f"  {kind:<14} {len(values):>5} pages  {mean(values):.3f}")
    fit_scorer([page.example for page in pages if page.example]).save(args.out)
    print(f"Wrote {args.out} ({args.out.stat().st_size:,} bytes)")


if __name__ == "__main__":
    main()
