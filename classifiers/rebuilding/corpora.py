"""Read the texts that the bundled models learn from."""

import ast
import gzip
import importlib.util
import random
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import numpy as np
import orjson
import pyarrow.parquet as pq
from scipy import sparse

from classifiers.domain_features import BUCKETS

DATA = Path(__file__).parent / "data"

# Turns a page's HTML into its main text and its line kinds.
Extractor = Callable[[Any], tuple[str, str]]


@dataclass(frozen=True)
class Example:
    source: str
    group: str  # examples of one group, such as a site, are held out together
    label: str
    text: str
    line_kinds: str = ""  # empty: all prose


@dataclass(frozen=True)
class Page:
    id: str
    site: str
    text: str
    line_kinds: str
    html: str | bytes


def read_rows(data: Path, name: str) -> list[dict[str, Any]]:
    with gzip.open(data / "text" / f"{name}.jsonl.gz") as lines:
        return [orjson.loads(line) for line in lines]


def read_pages(data: Path, name: str, extract: Extractor) -> list[Page]:
    pages = []
    for batch in pq.ParquetFile(data / "pages" / f"{name}.parquet").iter_batches(50):
        for row in batch.to_pylist():
            site = ".".join((urlsplit(row["url"] or "").hostname or "").split(".")[-2:])
            pages.append(Page(row["id"], site, *extract(row["html"]), row["html"]))
    return [page for page in pages if page.text]


def wikipedia_sections(data: Path) -> Iterator[tuple[str, str]]:
    """WikiText's (article, section), with its spaced-out punctuation closed up as on the web."""
    with gzip.open(data / "text" / "wikitext2_raw_valid.txt.gz", "rt", encoding="utf-8") as stream:
        text = stream.read()
    text = re.sub(r" @(.)@ ", r"\1", text)
    text = re.sub(r'" (.*?) "', r'"\1"', text)
    text = re.sub(r" ([.,;:!?%)\]]|'s\b)|([(\[$£]) ", r"\1\2", text)
    parts = re.split(r"^ = ([^=\n]+) = $", text, flags=re.MULTILINE)
    for title, article in zip(parts[1::2], parts[2::2], strict=True):
        for section in re.split(r"^ = =.*$", article, flags=re.MULTILINE):
            if len(body := "\n".join(line.strip() for line in section.split("\n") if line.strip())) > 300:
                yield title, body


def package_files(package: str, pattern: str) -> list[Path]:
    spec = importlib.util.find_spec(package)
    if spec is None or spec.origin is None:
        raise SystemExit(f"the domain model learns from the source of {package}: install the dev extra.")
    return sorted(path for path in Path(spec.origin).parent.rglob(pattern) if path.stat().st_size > 600)


def docstrings(path: Path) -> list[str]:
    nodes = ast.walk(ast.parse(path.read_bytes()))
    found = (ast.get_docstring(node) for node in nodes if isinstance(node, ast.FunctionDef | ast.ClassDef))
    return [text for text in found if text]


def mathematical_notes(docstring: str) -> str | None:
    """The paragraphs of a docstring that explain mathematics, with reST's formulas as a web page's LaTeX."""
    text = re.sub(
        r"^ *\.\. math::((?:.*\n+(?= {3}))*.*)",
        lambda block: f"$${' '.join(block[1].split())}$$",
        docstring,
        flags=re.MULTILINE,
    )
    text = re.sub(r":math:`([^`]*)`", r"$\1$", text)
    paragraphs = [" ".join(re.sub(r".*\n-{3,}\n", "", part).split()) for part in text.split("\n\n")]
    notes = "\n".join(part for part in paragraphs if "$" in part and not re.search(r"`|>>>| : ", part))
    return notes if len(notes) > 200 and notes.count("$") >= 6 else None


def synthetic_sections(name: str) -> list[list[str]]:
    """The lines of each `%%` section of one of our own files."""
    sections = re.split(r"^%% .*\n", (DATA / name).read_text("utf-8"), flags=re.MULTILINE)
    return [section.rstrip("\n").split("\n") for section in sections[1:]]


def window(text: str, kinds: str, characters: int, rng: random.Random) -> tuple[str, str]:
    """A random run of whole lines of about that size, with their kinds."""
    lines = text.split("\n")
    start = end = text.count("\n", 0, rng.randrange(max(len(text) - characters, 1)))
    size = 0
    while end < len(lines) and size < characters:
        size += len(lines[end]) + 1
        end += 1
    return "\n".join(lines[start:end])[: 2 * characters], kinds[start:end]


def matrix(rows: Sequence[tuple[np.ndarray, np.ndarray]]) -> sparse.csr_array:
    """(texts, buckets), from each text's buckets and values."""
    buckets, values = zip(*rows, strict=True)
    starts = np.cumsum([0, *map(len, buckets)])
    parts = (np.concatenate(values).astype(np.float64), np.concatenate(buckets), starts)
    return sparse.csr_array(parts, shape=(len(rows), BUCKETS))
