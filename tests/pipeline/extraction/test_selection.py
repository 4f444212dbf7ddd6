"""A made-up page for each kind of fault that real pages showed. Scores are given, so the rule decides."""

import numpy as np
import pytest

from pipeline.extraction.parsing.document import parse
from pipeline.extraction.parsing.slimming import slim
from pipeline.extraction.scoring.layout import Layout
from pipeline.extraction.selection import choose

STORY = " ".join(f"The wall stood through the storm of {year}." for year in range(1900, 1925))
LEAD = "After three summers of work by forty masons, the harbour has a granite wall for its boats again."
LINKS = [(f"<p><a href=/>Page {number}</a></p>", 0.0) for number in range(3)]  # so that no page is plain


def kept(*parts, head=""):
    """Each part is the markup of one block, and its score."""
    page = Layout(parse(slim((head + "".join(markup for markup, _ in parts)).encode())))
    return page.document.block_texts(choose(page, np.array([score for _, score in parts])))


def blocks(page):
    return parse(slim(page.encode())).block_texts()


def test_doubtful_comments_go_under_a_story_and_stay_in_a_thread():
    comment = (f"<div class=comment><p>{LEAD}</p></div>", 0.65)
    assert kept(*LINKS, (f"<p>{STORY}</p>", 0.9), comment) == [STORY]
    assert kept(*LINKS, ("<p>Who built it?</p>", 0.9), comment) == ["Who built it?", LEAD]


def test_a_doubtful_teaser_goes_in_a_story_and_stays_in_a_listing():
    teaser = ("<p><a href=/>Ten piers to see</a></p>", 0.65)
    assert kept(*LINKS, (f"<p>{STORY}</p>", 0.9), teaser) == [STORY]
    assert kept(*LINKS, ("<p>Latest</p>", 0.9), teaser) == ["Latest", "Ten piers to see"]


def test_doubtful_reviews_go_beside_a_price_and_stay_elsewhere():
    review = (f"<div class=reviews><p>{LEAD}</p></div>", 0.65)
    assert kept(*LINKS, ("<p>Trowel, $5</p>", 0.9), review) == ["Trowel, $5"]
    assert kept(*LINKS, ("<p>Trowel</p>", 0.9), review) == ["Trowel", LEAD]


def test_a_signature_goes_under_a_post_and_stays_in_a_manual():
    signature = (f"<p class=signature>{LEAD}</p></div>", 0.8)
    assert kept(*LINKS, ("<div class=message><p>Thanks!</p>", 0.9), signature) == ["Thanks!"]
    assert kept(*LINKS, ("<div class=method><p>build</p>", 0.9), signature) == ["build", LEAD]


@pytest.mark.parametrize(("name", "is_kept"), [("standfirst", True), ("caption", False)])
def test_the_lead_under_the_title_is_kept(name, is_kept):
    parts = [("<h1>Wall</h1>", 0.9), (f"<p class={name}>{LEAD}</p>", 0.2), (f"<p>{STORY}</p>", 0.9)]
    assert (LEAD in kept(*LINKS, *parts)) == is_kept


def test_a_product_text_that_the_description_repeats_is_kept():
    parts = [*LINKS, (f"<p>{STORY}</p>", 0.9), (f"<p>{LEAD}</p>", 0.2)]
    assert kept(*parts, head=f"<meta name=description content='{LEAD}'>") == [STORY, LEAD]
    assert kept(*parts) == [STORY]


def test_labels_around_the_text_of_a_small_site_go_and_those_inside_stay():
    parts = [(f"<p>{STORY}</p>", 0.9), ("<p>Aye</p>", 0.0), (f"<p>{LEAD}</p>", 0.9), ("<p>Night mode", 0.0)]
    assert kept(("<nav>Home</nav>", 0.0), *parts) == [STORY, "Aye", LEAD]
    assert kept(*parts) == [STORY, "Aye", LEAD, "Night mode"]


def test_an_unsure_page_gets_a_lower_cut():
    """Alone, a score of 0.3 gives an expected F1 of 0.46. Beside a long sure text it is over 0.9."""
    assert kept(*LINKS, (f"<p>{LEAD}</p>", 0.3)) == [LEAD]
    assert kept(*LINKS, (f"<p>{STORY}</p>", 1.0), (f"<p>{LEAD}</p>", 0.3)) == [STORY]


def test_the_rows_of_a_table_stand_together():
    rows = [("<table><tr><td>Year<td>Boats", 1.0), ("<tr><td>1<td>2</table>", 0.0)]
    assert kept(*rows, *LINKS) == ["Year | Boats", "1 | 2"]
    assert kept((rows[0][0], 0.0), (rows[1][0], 0.2), *LINKS) == []


def test_a_hidden_part_with_the_only_title_is_read():
    product = f"<div style='display:none'><h1>Granite</h1><p>{STORY[:420]}</p></div><p>{STORY}"
    assert blocks(product)[0] == "Granite"
    assert blocks(f"<h1>Wall</h1>{product}") == ["Wall", STORY]


@pytest.mark.parametrize("name", ["tab-pane", "toggle__content", "Carousel__cell"])
def test_a_closed_tab_or_slide_is_read(name):
    assert blocks(f"<p>a</p><div class={name} hidden>{LEAD}</div>") == ["a", LEAD]


@pytest.mark.parametrize("between", ["", "\n"])
def test_code_lines_that_only_a_style_sheet_breaks_stay_apart(between):
    lines = [f"<span class='line'><span>{line}</span></span>" for line in ("cd wall", "  make")]
    assert blocks(f"<pre>{between.join(lines)}</pre>") == ["cd wall\n  make"]


def test_code_lines_that_hold_their_own_breaks_keep_blank_lines():
    lines = "".join(f"<span class=line><span>{line}\n</span></span>" for line in ("a", "", "b"))
    assert blocks(f"<pre>{lines}</pre>") == ["a\n\nb\n"]
