"""The kernels that score and choose a page's blocks. Features and rules are compared with their source."""

import re
from collections.abc import Callable
from typing import Any

import numpy as np

from pipeline.extraction.parsing import markup as m
from pipeline.extraction.parsing.blocks import BLOCK
from pipeline.extraction.parsing.document import Document, parse
from pipeline.extraction.parsing.slimming import slim
from pipeline.extraction.scoring import outline
from pipeline.extraction.scoring import wording as w
from pipeline.extraction.scoring.columns import ROW, as_matrix
from pipeline.extraction.scoring.context import add_context
from pipeline.extraction.scoring.features import describe
from pipeline.extraction.scoring.forest import DEPTH, Forest
from pipeline.extraction.scoring.layout import Layout, measure, relate
from pipeline.extraction.scoring.lexicon import weigh
from pipeline.extraction.scoring.scorer import bundled_scorer
from pipeline.extraction.scoring.verdicts import judge
from pipeline.extraction.selection import choose
from pipeline.kernel_checks.case import Case, Row
from pipeline.kernel_checks.check import Check, each_row
from pipeline.kernel_checks.plain.dedup import MULTIPLIER
from pipeline.kernel_checks.plain.domain import fnv
from pipeline.kernel_checks.reading import cut
from pipeline.kernel_checks.uncompiled import uncompiled

_PARTS = [
    *("<div>", "</div>", "<div class=post>", "<div class=comments>", "<nav>", "</nav>", "<main>", "<figure>"),
    *("<p>Share", "<p>" + "Sea walls. " * 40, "<h1>The harbour wall</h1>", "<h2>Related</h2>", "<h3>$5</h3>"),
    *("<p><a href>More</a>", "<pre>x</pre>", "<table><tr><td>a<td>b<tr><td>c<td>d</table>", "<img>"),
    *("<div class=reviews>", "<div class=message-signature>"),
]
_HEAD = "<title>The harbour wall</title><meta name=description content='Sea walls. Sea walls. Sea walls.'>"
_MOST_CHARACTERS = 2000  # the interpreter takes a millisecond for a block
_VALUES = np.array([-np.inf, -1, -0.0, 0, 1e-45, 1, np.inf, np.nan], np.float32)


def _document(case: Case) -> Document:
    text = "".join(row.text for row in case.rows)[:_MOST_CHARACTERS]
    return parse(slim(f"{_HEAD}Start{text}".encode()))


def _counted(document: Document) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    return document.nodes, document.blocks, w.count_text(document.text, document.blocks, "", "")[0]


def _sized(document: Document) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    return document.nodes, document.blocks, np.cumsum([0.0, *document.blocks["letters"]])


def _scored(document: Document) -> tuple[Layout, np.ndarray]:
    draw = np.random.default_rng(len(document.text))
    return Layout(document), draw.choice([0.0, 0.2, 0.6, 0.8, 1.0], len(document.blocks))


def _blank_rows(document: Document) -> np.ndarray:
    return np.zeros(len(document.blocks), ROW)


def _against_source(function: Callable, arguments: Callable[[Document], tuple]) -> Check:
    def call(version: Callable, case: Case) -> Any:
        result = version(*arguments(_document(case)))
        return as_matrix(result) if getattr(result, "dtype", None) == ROW else result

    name = f"extract.{function.__name__}"
    return Check(
        name, lambda case: call(function, case), lambda case: call(uncompiled(function), case), _PARTS
    )


def _relations(case: Case) -> list[tuple]:
    """Each block's companies, as their members and size, and its copies."""
    nodes, blocks, counts = _counted(_document(case))
    measures, places = measure(nodes, blocks, counts)
    companies, order, totals = relate(blocks, counts, measures, places)
    return [
        ([(order[a:b], totals["size"][b] - totals["size"][a]) for a, b in ranges], copies)
        for ranges, copies in zip(companies.tolist(), measures[["original", "copies"]].tolist(), strict=True)
    ]


def _plain_relations(case: Case) -> list[tuple]:
    nodes, blocks, counts = _counted(_document(case))
    measures, places = measure(nodes, blocks, counts)
    holders, found = blocks["holder"], []
    blocks, chains = np.arange(len(holders)), [[holder] for holder in holders.tolist()]
    below: dict[int, list[int]] = {}
    for block, chain in enumerate(chains):
        while chain[-1]:
            chain.append(nodes["parent"].item(chain[-1]))
        for node in chain:
            below.setdefault(node, []).append(block)
    sections, hashes = (measures["level"] > 0).cumsum(), counts[:, w.HASH]
    likenesses = (sections, places["tag_path"][holders], places["style_path"][holders])
    for block, chain in enumerate(chains):
        containers = sorted({tuple(below[node]) for node in chain}, key=len)[1:]
        companies = [*map(np.array, containers), *[blocks] * 4][:4]
        companies += [blocks[:block][-6:], blocks[block + 1 :][:6]]
        companies += [blocks[values == values[block]] for values in likenesses]
        copies = blocks[hashes == hashes[block]]
        sized = [(members, measures["size"][members].sum()) for members in companies]
        found.append((sized, (copies[0], len(copies))))
    return found


def _count_text(case: Case, title: str, description: str) -> list[tuple]:
    """Each row is a block."""
    texts = [f"{row.text}\n".encode() for row in case.rows]
    blocks, bounds = np.zeros(len(texts), BLOCK), np.cumsum([0, *map(len, texts)])
    blocks["start"], blocks["stop"] = bounds[:-1], bounds[1:] - 1
    counts, words = w.count_text(np.frombuffer(b"".join(texts), np.uint8).copy(), blocks, title, description)
    return list(zip(counts, cut(words, np.cumsum([0, *counts[:, w.WORDS]])), strict=True))


def _shingles(text: str) -> list[int]:
    data = bytes(byte | 32 for byte in text.encode()[:300])
    return [int.from_bytes(data[max(n - 7, 0) : n + 1]) * MULTIPLIER % 2**64 >> 50 for n in range(len(data))]


def _plain_count_text(row: Row, title: str, description: str) -> tuple[list[int], list[int]]:
    data = f"{row.text}\n".encode().lower()
    kinds = [w._CLASSES.item(ord(character)) if character <= "\uffff" else 0 for character in row.text]
    words = [fnv(m.HASH_SEED, *word) for word in re.findall(rb"[a-z\x80-\xff]+", data)]
    counts = [kinds.count(column) for column in range(w.WORDS + 1)]
    counts[w.SIZE] = len(row.text) + 2 * len(re.findall("[\u3040-\ud7af]", row.text))
    *_, before, last = [0, 0, *(kind for kind in kinds if kind != w.CLOSER)]
    counts[w.ENDING] = w.ELLIPSIS if last == w.STOPS and before in (w.STOPS, w.ELLIPSIS) else last
    for column, summary in ((w.IN_TITLE, title), (w.IN_DESCRIPTION, description)):
        counts[column] = sum(map(set(_shingles(summary)).__contains__, _shingles(row.text)))
    counts[w.HASH], counts[w.WORDS] = fnv(m.HASH_SEED, *data), len(words)
    return counts, words


def _forest(case: Case, trees: int, size: int) -> tuple[Forest, np.ndarray]:
    """Drawn from few values, so that a feature often equals its threshold."""
    draw, shape = np.random.default_rng([len(row.text) for row in case.rows]), (trees, 1 << DEPTH)
    features, leaves = draw.integers(5, size=shape, dtype=np.uint16), draw.standard_normal(shape, np.float32)
    return Forest(features, draw.choice(_VALUES[:-1], shape), leaves), draw.choice(_VALUES, (size, 5))


def _plain_probabilities(forest: Forest, rows: np.ndarray) -> np.ndarray:
    sums = np.zeros(len(rows))
    for features, thresholds, leaves in zip(forest.features, forest.thresholds, forest.leaves, strict=True):
        places = np.ones(len(rows), int)
        for _ in range(DEPTH):
            places = 2 * places + (rows[np.arange(len(rows)), features[places]] > thresholds[places])
        sums += leaves[places - len(leaves)]
    return 1 / (1 + np.exp(-sums))


CHECKS = [
    Check(
        "extract.count_text",
        _count_text,
        each_row(_plain_count_text),
        [*"aZ9 ,.\n語éЖ…:”©|。", "The Title "],
        {"title": ("", "The title the title"), "description": ("", "a" * 299 + "é", "語語語語")},
    ),
    Check(
        "extract.forest",
        lambda case, **sizes: Forest.probabilities(*_forest(case, **sizes)),
        lambda case, **sizes: _plain_probabilities(*_forest(case, **sizes)),
        settings={"trees": (1, 3, 0), "size": (1, 0, 31, 32, 33, 65)},
    ),
    _against_source(measure, _counted),
    _against_source(outline.place_nodes, _sized),
    Check("extract.relate", _relations, _plain_relations, _PARTS),
    _against_source(describe, lambda page: (Layout(page),)),
    _against_source(weigh, lambda page: (Layout(page), bundled_scorer().lexicon, _blank_rows(page))),
    _against_source(add_context, lambda page: (*_scored(page), _blank_rows(page))),
    _against_source(judge, _scored),
    _against_source(choose, _scored),
]
