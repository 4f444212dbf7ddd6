"""The extractor's kernels. Those that follow HTML's many rules are compared with their own source."""

import re
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from selectolax.lexbor import LexborHTMLParser, LexborNode

from pipeline.extraction.parsing import markup as m
from pipeline.extraction.parsing.blocks import BLOCK, lay_out
from pipeline.extraction.parsing.limits import parse_cost
from pipeline.extraction.parsing.nodes import HIDDEN, NEVER_TEXT, flatten
from pipeline.extraction.parsing.slimming import slim
from pipeline.extraction.plain import guess_line_kinds
from pipeline.extraction.scoring import outline
from pipeline.extraction.scoring import wording as w
from pipeline.extraction.scoring.forest import DEPTH, Forest
from pipeline.kernel_checks.case import Case, Row
from pipeline.kernel_checks.check import Check, each_row
from pipeline.kernel_checks.plain.dedup import MULTIPLIER
from pipeline.kernel_checks.plain.domain import fnv
from pipeline.kernel_checks.reading import cut
from pipeline.kernel_checks.uncompiled import uncompiled

_TAGS = ["div", "p", "span", "b", "a", "ul", "li", "pre", "table", "tr", "td", "h2", "my-tag"]
PAGE_PARTS = [
    *(f"<{tag}>" for tag in _TAGS),
    *(f"</{tag}>" for tag in _TAGS),
    *("<br>", "<img alt='a>b'>", '<div class="x y" data-z="<p>">', "<SPAN ID=a/>", "<p id= >", "<i id=>"),
    *("word", "é語", " ", "\n", "&amp;", "&lt;", "< ", "<3", "&"),
    *("<!-- <p> -->", "<!-->", "<?x>", "</ >", "<script>a<b</p></script >", "<style>p{}</STYLE>"),
    *("<script><!--<script></script>--></script>", "<script><!--</script>", "<iframe><p></iframe>"),
]
_WILD_PARTS = [
    *PAGE_PARTS,
    *"<>/=\"'",
    *("<!--", "-->", "<a ", "<xmp>", "<plaintext>", "<title>", "<svg>", "<math>", "<mi/>", "<img alt=\\x>"),
    *(
        "<script type=math/tex>",
        "<ol start=99999><li>x",
        "<li>Item",
        "<table><tr><td>a<td>b",
        "<code>",
        "<dt>",
    ),
    *("x<sup>2</sup>", "<a href=#n>¶</a>", "<button>", "<noscript>", "<p hidden>", "&nbsp;", "<p>Text"),
    *("<nav class='sideBar tag-x'>", "<p style='display:none'>", "<div role=region aria-labelledby=a>"),
    *("<b class=a>a</b><b class=b>B</b>", "<td class=gutter>", "<i class=sr-only>", "<div class=w3-code>"),
    *("<i aria-hidden=true>", "<p hidden id=S:1>", "<x-formula>", "<code>a<br>\nb<br>c", "<body>"),
    *("<table><tr><td>" + "a<br>" * 5, "<li style=list-style:none>x"),
]
_LINES = [
    "```",
    "~~~",
    "$$",
    "\\[",
    "\\]",
    "| a | b |",
    "-|--",
    "f(x);",
    "}",
    "  x = 1",
    "import a",
    "Words.",
    "#",
]
_VALUES = np.array([-np.inf, -1, -0.0, 0, 1e-45, 1, np.inf, np.nan], np.float32)


def _against_source(function: Callable, arguments: Callable[..., tuple], **settings: Sequence[Any]) -> Check:
    """`arguments` makes the function's from a page."""

    def call(version: Callable, case: Case, chosen: dict[str, Any]) -> Any:
        return version(*arguments("".join(row.text for row in case.rows).encode(), **chosen))

    return Check(
        f"extract.{function.__name__}",
        lambda case, **chosen: call(function, case, chosen),
        lambda case, **chosen: call(uncompiled(function), case, chosen),
        _WILD_PARTS,
        settings,
    )


def _serialised(body: LexborNode | None) -> np.ndarray:
    return np.frombuffer(((body and body.html) or "<body></body>").encode(), np.uint8)


def _markup(page: bytes) -> np.ndarray:
    return _serialised(LexborHTMLParser(slim(page).markup).body)


def _flattened(page: bytes) -> tuple[np.ndarray, np.ndarray, int]:
    markup = _markup(page)
    return markup, flatten(markup)[0], NEVER_TEXT | HIDDEN


def _laid_out(page: bytes) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    markup, nodes, skipped = _flattened(page)
    blocks = lay_out(markup, nodes, skipped)[0]
    return nodes, blocks, np.cumsum([0.0, *blocks["letters"]]) * 10  # so that small pages have wrappers


def _placed(page: bytes) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    nodes, blocks, sizes = _laid_out(page)
    weights = np.random.default_rng(0).integers(-2, 2, nodes["stop"].max() + 1, np.int8) * np.int8(64)
    return nodes, outline.place_nodes(nodes, blocks, sizes), weights


def _body(row: Row) -> LexborNode:
    body = LexborHTMLParser(slim(f"<body>{row.text}".encode()).markup).body
    assert body is not None
    return body


def _tree(row: Row) -> list[tuple[int, int, int]]:
    return flatten(_serialised(_body(row)))[0][["tag", "parent", "letters"]].tolist()


def _plain_tree(row: Row) -> list[list[int]]:
    """Each node's tag, parent and letters, by walking lexbor's own tree."""
    body = _body(row)
    body.merge_text_nodes()
    found: list[list[int]] = []
    pending = [(body, -1)]
    while pending:
        node, parent = pending.pop()
        letters = sum(byte > 32 for byte in (node.html or "").encode()) if node.is_text_node else 0
        pending += [(child, len(found)) for child in reversed(list(node.iter(include_text=True)))]
        found.append([m.TEXT if node.is_text_node else m.TAG.get(node.tag or "", m.OTHER), parent, letters])
    for index in range(len(found) - 1, 0, -1):
        tag, parent, letters = found[index]
        found[parent][2] += 0 if m.TRAITS[tag] & m.UNSEEN else letters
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
    _against_source(slim, lambda page: (page,)),
    _against_source(
        parse_cost,
        lambda page, max_depth, max_steps: (slim(page), max_depth, max_steps),
        max_depth=(300, 8, 1),
        max_steps=(20_000, 100),
    ),
    _against_source(flatten, lambda page: (_markup(page),)),
    Check("extract.flatten_tree", each_row(_tree), each_row(_plain_tree), PAGE_PARTS),
    _against_source(lay_out, _flattened),
    _against_source(outline.place_nodes, _laid_out),
    _against_source(outline.ancestry, _placed),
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
    Check(
        "extract.guess_line_kinds",
        lambda case: guess_line_kinds(case.texts).to_pylist(),
        each_row(lambda row: uncompiled(guess_line_kinds)(Case((row,)).texts)[0].as_py()),
        [*_LINES, *(f"{line}\n" for line in _LINES), *" \n語"],
    ),
]
