"""One parse of a page, giving all that the scorer reads."""

from dataclasses import dataclass

import numpy as np
from selectolax.lexbor import LexborDocumentOptions, LexborHTMLParser

from pipeline.extraction.parsing import nodes as n
from pipeline.extraction.parsing.blocks import lay_out
from pipeline.extraction.parsing.formulas import rewrite_formulas
from pipeline.extraction.parsing.slimming import SlimPage
from pipeline.extraction.parsing.unhiding import unhide_content


@dataclass(frozen=True)
class Document:
    nodes: np.ndarray  # of nodes.NODE
    class_words: np.ndarray
    blocks: np.ndarray  # of blocks.BLOCK
    text: np.ndarray  # UTF-8
    title: str
    description: str
    og_type: str

    def block_texts(self, chosen: np.ndarray | slice = slice(None)) -> list[str]:
        text, blocks = self.text.tobytes(), self.blocks[chosen]
        bounds = zip(blocks["start"].tolist(), blocks["stop"].tolist(), strict=True)
        return [text[start:stop].decode() for start, stop in bounds]


def parse(page: SlimPage) -> Document:
    """The caller has checked the page against the limits."""
    tree = LexborHTMLParser(page.markup, options=LexborDocumentOptions.WO_EVENTS)
    if page.may_have_formulas:
        rewrite_formulas(tree)
    markup = np.frombuffer(((tree.body and tree.body.html) or "<body></body>").encode(), np.uint8)
    nodes, class_words = n.flatten(markup, page.spellings)
    unhide_content(nodes)
    blocks, text = lay_out(markup, nodes, n.NEVER_TEXT | n.HIDDEN)
    return Document(nodes, class_words, blocks, text, *_read_head(tree))


def _read_head(tree: LexborHTMLParser) -> tuple[str, str, str]:
    """The title, the description and the Open Graph type."""
    found: dict[str, str] = {}
    for node in tree.head.iter() if tree.head else ():
        if node.tag == "title":
            found.setdefault("<title>", node.text())
        elif (values := node.attributes).get("content"):
            found.setdefault(
                (values.get("property") or values.get("name") or "").lower(), values["content"] or ""
            )
    return found.get("<title>", ""), found.get("description", ""), found.get("og:type", "").lower()
