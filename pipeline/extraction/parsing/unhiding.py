"""Show what a reader gets to see: folded panels, and a page that waits for a script or a dialog."""

import numpy as np

from pipeline.extraction.compiled import kernel
from pipeline.extraction.parsing.hints import HINT
from pipeline.extraction.parsing.markup import TAG
from pipeline.extraction.parsing.nodes import HIDDEN, NEVER_TEXT

_VEIL_SHARE, _VEIL_LETTERS, _VEIL_BREAKS = 0.7, 1000, 10
_PANEL_LETTERS = 40
_TITLED_LETTERS = 300
_H1, _FOLDED = TAG["h1"], HINT["folded"]


def unhide_content(nodes: np.ndarray) -> np.ndarray:
    """Clears flags in place."""
    _unhide(nodes)
    return nodes


@kernel
def _unhide(nodes: np.ndarray) -> None:
    title = unseen_until = 0  # the first <h1>, or -1 if one is in sight
    for index in range(1, len(nodes)):
        node = nodes[index]
        if node.flags & HIDDEN:
            is_folded = (node.hints | nodes[node.parent].hints) & _FOLDED != 0
            is_panel = is_folded & ((node.breaks > 0) | (node.letters >= _PANEL_LETTERS))
            is_most = node.letters >= max(_VEIL_SHARE * nodes[0].letters, _VEIL_LETTERS)
            if is_panel or (is_most and node.breaks >= _VEIL_BREAKS):
                node.flags &= ~HIDDEN
        if node.flags & (HIDDEN | NEVER_TEXT):
            unseen_until = max(unseen_until, node.end)
        if node.tag == _H1 and node.letters:
            title = -1 if index >= unseen_until else title if title else index
    # No page means to hide both its title and the text that goes with it.
    while title > 0:
        if nodes[title].letters > _TITLED_LETTERS:
            nodes[title].flags &= ~HIDDEN
        title = nodes[title].parent
