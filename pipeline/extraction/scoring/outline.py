"""Where each block stands in the page: its containers, and what its ancestors are called."""

import numpy as np

from pipeline.extraction.compiled import kernel
from pipeline.extraction.parsing import markup as m
from pipeline.extraction.parsing.markup import TAG

_LANDMARKS = "nav header footer aside main article section form li table figure blockquote noscript details a"
LANDMARK = {name: 1 << bit for bit, name in enumerate(_LANDMARKS.split())}
_LANDMARK_OF_TAG = np.zeros(len(TAG), np.int64)
_LANDMARK_OF_TAG[[TAG[name] for name in LANDMARK]] = list(LANDMARK.values())

PLACE = np.dtype(
    [
        ("first", "i4"),  # its blocks are first:last
        ("last", "i4"),
        ("container", "i4"),  # the nearest ancestor that has more blocks
        ("depth", "i4"),  # in such containers
        ("landmarks", "i4"),  # of the element and its ancestors
        ("hints", "i4"),
        ("tag_path", "u4"),  # hashes of the way from the body
        ("style_path", "u4"),
        ("latest", "i4"),  # its last child that has several blocks
        ("twins", "i4"),  # such siblings of its style that come right before it, as cards and posts do
        ("most_twins", "i4"),  # of the element and its ancestors
    ]
)
# An element with this much of the text wraps the page, whatever it is called.
_WRAPPER_SHARE, _WRAPPER_BLOCKS, _WRAPPER_SIZE = 0.8, 6, 300
_CONTENT_LANDMARKS = LANDMARK["main"] | LANDMARK["article"]


def place_nodes(nodes: np.ndarray, blocks: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """A PLACE for each node that holds a block. `sizes` is the running sum of text outside links."""
    places = np.zeros(len(nodes), PLACE)
    _place(nodes, blocks, sizes, places)
    return places


@kernel
def _place(nodes: np.ndarray, blocks: np.ndarray, sizes: np.ndarray, places: np.ndarray) -> None:
    for index in range(len(blocks)):
        place = places[blocks[index].holder]
        place.first, place.last = place.first if place.last else index, index + 1
    for index in range(len(nodes) - 1, 0, -1):
        place, parent = places[index], places[nodes[index].parent]
        if place.last:
            parent.first = min(parent.first, place.first) if parent.last else place.first
            parent.last = max(parent.last, place.last)
    most = max(_WRAPPER_SHARE * sizes[-1], _WRAPPER_SIZE)
    for index in range(1, len(nodes)):
        node, place, parent = nodes[index], places[index], places[nodes[index].parent]
        if not place.last:
            continue
        is_smaller = place.last - place.first < parent.last - parent.first
        place.container = node.parent if is_smaller else parent.container
        place.depth = parent.depth + is_smaller
        wraps = place.last - place.first >= _WRAPPER_BLOCKS and sizes[place.last] - sizes[place.first] > most
        place.landmarks = parent.landmarks | _LANDMARK_OF_TAG[node.tag] & (
            _CONTENT_LANDMARKS if wraps else -1
        )
        place.hints = parent.hints | (0 if wraps else node.hints)
        place.tag_path = m.mix(parent.tag_path, node.tag + 128)
        place.style_path = m.mix(parent.style_path ^ node.style, 1)
        if place.last - place.first > 1:
            if parent.latest and nodes[parent.latest].style == node.style:
                place.twins = places[parent.latest].twins + 1
            parent.latest = index
        place.most_twins = max(parent.most_twins, place.twins)
