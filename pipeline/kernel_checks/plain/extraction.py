"""The kernels that parse a page. Those that follow HTML's many rules are compared with their own source."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from selectolax.lexbor import LexborHTMLParser, LexborNode

from pipeline.extraction.parsing import markup as m
from pipeline.extraction.parsing.blocks import lay_out
from pipeline.extraction.parsing.limits import parse_cost
from pipeline.extraction.parsing.nodes import HIDDEN, NEVER_TEXT, flatten
from pipeline.extraction.parsing.slimming import slim
from pipeline.extraction.parsing.unhiding import unhide_content
from pipeline.extraction.plain import guess_line_kinds
from pipeline.kernel_checks.case import Case, Row
from pipeline.kernel_checks.check import Check, each_row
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
    *("<div hidden><h1>" + "Title" * 61, "<pre><span class=line>a</span><span class=line>b", "a b  c\xa0"),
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


def _markup(page: bytes) -> tuple[np.ndarray, np.ndarray]:
    slimmed = slim(page)
    return _serialised(LexborHTMLParser(slimmed.markup).body), slimmed.spellings


def _flattened(page: bytes) -> tuple[np.ndarray, np.ndarray, int]:
    markup, spellings = _markup(page)
    return markup, flatten(markup, spellings)[0], NEVER_TEXT | HIDDEN


def _body(row: Row) -> LexborNode:
    body = LexborHTMLParser(slim(f"<body>{row.text}".encode()).markup).body
    assert body is not None
    return body


def _tree(row: Row) -> list[tuple[int, int, int]]:
    return flatten(*_markup(f"<body>{row.text}".encode()))[0][["tag", "parent", "letters"]].tolist()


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


CHECKS = [
    _against_source(slim, lambda page: (page,)),
    _against_source(
        parse_cost,
        lambda page, max_depth, max_steps: (slim(page), max_depth, max_steps),
        max_depth=(300, 8, 1),
        max_steps=(20_000, 100),
    ),
    _against_source(flatten, _markup),
    Check("extract.flatten_tree", each_row(_tree), each_row(_plain_tree), PAGE_PARTS),
    _against_source(unhide_content, lambda page: (flatten(*_markup(page))[0],)),
    _against_source(lay_out, _flattened),
    Check(
        "extract.guess_line_kinds",
        lambda case: guess_line_kinds(case.texts).to_pylist(),
        each_row(lambda row: uncompiled(guess_line_kinds)(Case((row,)).texts)[0].as_py()),
        [*_LINES, *(f"{line}\n" for line in _LINES), *" \n語"],
    ),
]
