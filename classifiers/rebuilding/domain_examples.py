"""The labelled texts that the bundled domain model is trained and scored on."""

import collections
import random
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from classifiers.rebuilding import corpora, synthetic
from classifiers.rebuilding.corpora import Example, Page

SYNTHETIC = "synthetic"
# Package, files, and how many at most. All are under BSD, MIT or Apache licences.
_SOURCE_FILES = [
    *((package, "*.py", 40) for package in ("numpy", "scipy", "pandas", "sklearn", "rich", "httpx", "numba")),
    ("pyarrow", "*.h", 60),
    ("pyarrow", "*.cc", 25),
    ("numba", "*.c", 15),
    ("numpy", "*.h", 20),
    ("numpy", "*.f*", 15),
    ("sklearn", "*.pyx", 25),
    ("sklearn", "*.css", 5),
    ("prefect", "*.js", 20),
    ("prefect", "*.yaml", 5),
    ("docket", "*.lua", 15),
]
_ABOUT_PROGRAMMING = re.compile(
    r"python|java|\bcod(e|ing)\b|script|program|function|linux|sql|\bapi\b|[{=^]", re.I
)


def _labels(data_set: str) -> dict[str, str]:
    rows = [line.split() for line in (corpora.DATA / "domain_labels.txt").read_text().splitlines()]
    return {row[1]: row[2] for row in rows if row[0] == data_set}


def training_examples(data: Path, pages: Sequence[Page]) -> Iterator[Example]:
    rng = random.Random(0)
    yield from _page_examples(pages, rng)
    yield from _text_examples(data, rng)
    yield from _package_examples(rng)
    yield from _synthetic_examples(data, rng)


def _page_examples(pages: Sequence[Page], rng: random.Random) -> Iterator[Example]:
    labels = _labels("wcxb_dev")
    for page in pages:
        if (label := labels.get(page.id, "general")) == "unclear":
            continue
        yield Example("wcxb_dev", page.site, label, page.text, page.line_kinds)
        if label != "general":
            yield Example("wcxb_dev, unmarked", page.site, label, page.text)
        elif rng.random() < 0.1:  # some sites set prose in <pre>
            yield Example(
                "wcxb_dev, all marked code", page.site, label, page.text, "c" * len(page.line_kinds)
            )
        for _ in range(1 if label == "general" else 4):
            text, kinds = corpora.window(page.text, page.line_kinds, rng.choice([200, 500, 1500]), rng)
            if label == "general" or kinds.count("c") > 2:
                yield Example("wcxb_dev, excerpts", page.site, label, text, rng.choice([kinds, ""]))


def _text_examples(data: Path, rng: random.Random) -> Iterator[Example]:
    for title, section in corpora.wikipedia_sections(data):
        yield Example("wikitext", title, "general", section)

    by_language = collections.defaultdict(list)
    for row in corpora.read_rows(data, "multilingual"):
        by_language[row["lang"]].append(row["text"])
    for language, texts in by_language.items():
        for _ in range(300 if language == "eng_Latn" else 15):
            yield Example(
                "multilingual", language, "general", "\n".join(rng.sample(texts, rng.randint(1, 8)))
            )

    problems = corpora.read_rows(data, "gsm8k_train")
    for start in range(0, 6000, 6):
        rows, answered = problems[start : start + rng.choice([1, 1, 1, 3, 6])], rng.random() < 0.7
        text = "\n".join(_word_problem(row, answered or len(rows) == 1) for row in rows)
        yield Example("gsm8k_train", str(start), "math", text)

    for row in corpora.read_rows(data, "humaneval"):
        yield Example("humaneval", row["task_id"], "code", row["prompt"] + row["canonical_solution"])

    # Labelled by rule, but for the threads listed as math.
    math_trees = _labels("oasst1")
    for row in corpora.read_rows(data, "oasst1_en_validation_messages"):
        text, tree = row["text"], row["message_tree_id"]
        if "```" in text:
            yield Example("oasst1", tree, "code", text.replace("```", ""))
        elif tree in math_trees and len(text) > 400:
            yield Example("oasst1", tree, "math", text)
        elif tree not in math_trees and len(text) > 200 and not _ABOUT_PROGRAMMING.search(text):
            yield Example("oasst1", tree, "general", text)


def _word_problem(row: dict[str, str], answered: bool) -> str:
    """Without GSM8K's own markup, which no web page has."""
    answer = re.sub(r"<<.*?>>|\n####.*", "", row["answer"])
    return f"{row['question']}\n{answer}" if answered else row["question"]


def _package_examples(rng: random.Random) -> Iterator[Example]:
    for package, pattern, most in _SOURCE_FILES:
        paths = corpora.package_files(package, pattern)
        for path in rng.sample(paths, min(most, len(paths))):
            source = path.read_text("utf-8", "replace")
            text, _ = corpora.window(source, "", rng.choice([500, 2000, 8000]), rng)
            yield Example(
                "package source", path.name, "code", text, rng.choice(["", "c" * (text.count("\n") + 1)])
            )
    for package in ("scipy", "numpy", "sklearn"):
        for path in corpora.package_files(package, "*.py"):
            if b":math:" not in path.read_bytes():
                continue
            for docstring in corpora.docstrings(path):
                if notes := corpora.mathematical_notes(docstring):
                    yield Example("package notes on mathematics", path.name, "math", notes)
                elif ">>>" in docstring and "math:" not in docstring and rng.random() < 0.15:
                    yield Example("package API docs", path.name, "code", docstring)


def _synthetic_examples(data: Path, rng: random.Random) -> Iterator[Example]:
    sentences = corpora.read_rows(data, "multilingual")
    english = [row["text"] for row in sentences if row["lang"] == "eng_Latn"]
    foreign = [row["text"] for row in sentences if row["lang"] != "eng_Latn"]
    words = re.findall(r"[A-Za-z]{4,}", " ".join(english))

    def example(label: str, text: str, kinds: str) -> Example:
        return Example(SYNTHETIC, "", label, text, rng.choice([kinds, ""]))

    for lines in corpora.synthetic_sections("synthetic_code.txt"):
        for _ in range(20):
            start = rng.randrange(len(lines) // 2)
            code = lines[start : start + rng.randint(8, 25)]
            if rng.random() < 0.3:  # as WET files have it
                code = [line.strip() for line in code]
            prose = rng.sample(rng.choice([english, foreign]), rng.choice([0, 0, 1, 3]))
            yield example("code", "\n".join(prose + code), "p" * len(prose) + "c" * len(code))

    styles = corpora.synthetic_sections("synthetic_math.txt")
    for _ in range(900):
        yield example("math", *synthetic.math_page(rng.choice(styles), english, rng))
    for _ in range(200):
        templates = [f"{sentence[:90]} {rng.choice(['F', 'V, F'])}." for sentence in rng.sample(foreign, 9)]
        yield example("math", *synthetic.math_page([*templates, "F", "F"], foreign, rng))
    for _ in range(100):
        yield example("general", "\n".join(rng.sample(foreign, 6)), "c" * 6)
    for _ in range(500):
        yield example("general", *synthetic.table_page(rng.choice(["shop", "results"]), words, rng))


def held_out_examples(data: Path, pages: Sequence[Page]) -> Iterator[Example]:
    labels = _labels("trafilatura_eval")
    for page in pages:
        label = labels.get(page.id, "general")
        yield Example("trafilatura_eval", "", label, page.text, page.line_kinds)
        yield Example("trafilatura_eval, unmarked", "", label, page.text)
    for row in corpora.read_rows(data, "gsm8k_test"):
        yield Example("gsm8k_test", "", "math", _word_problem(row, answered=True))
    for row in corpora.read_rows(data, "xquad_wikipedia_paragraphs"):
        yield Example("xquad_wikipedia_paragraphs", "", "none", row["text"])
