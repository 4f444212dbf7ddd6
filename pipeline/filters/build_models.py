"""Rebuild the bundled domain and quality models, and print their held-out scores.

It lives here and not in `classifiers` because the models learn from what the extractor gives.
"""

import argparse
from pathlib import Path

from threadpoolctl import threadpool_limits

from classifiers import domain, quality
from classifiers.rebuilding import corpora
from classifiers.rebuilding import domain as domain_training
from classifiers.rebuilding import quality as quality_training
from pipeline.extraction.page import ExtractSettings, main_text, to_utf8
from pipeline.filters.quality import QualitySettings


def extract(html: bytes | str) -> tuple[str, str]:
    return main_text(to_utf8(html), ExtractSettings().min_score)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=Path("../shared/data"), help="see docs/classifiers.md")
    parser.add_argument("--out", type=Path, default=domain.BUNDLED.parent, help="the folder for both models")
    arguments = parser.parse_args()
    data, out = arguments.data, arguments.out
    if not (data / "pages" / "wcxb_dev.parquet").is_file():
        parser.error(f"{data} has no pages/wcxb_dev.parquet. Name the training data's folder with --data.")
    out.mkdir(parents=True, exist_ok=True)

    pages = corpora.read_pages(data, "wcxb_dev", extract)
    test_pages = corpora.read_pages(data, "trafilatura_eval", extract)
    with threadpool_limits(1):  # so that sums are taken in one order
        domain_training.build(data, pages, test_pages, out / domain.BUNDLED.name)
        by_corpus = {"wcxb_dev": pages, "trafilatura_eval": test_pages}
        quality_training.build(data, by_corpus, out / quality.BUNDLED.name, QualitySettings().min_score or 0)


if __name__ == "__main__":
    main()
