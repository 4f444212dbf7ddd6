import pytest
from hypothesis import given
from hypothesis import strategies as st
from selectolax.lexbor import LexborHTMLParser

from pipeline.extraction.parsing.document import parse
from pipeline.extraction.parsing.limits import parse_cost
from pipeline.extraction.parsing.slimming import slim
from pipeline.kernel_checks.plain.extraction import PAGE_PARTS
from pipeline.kernel_checks.uncompiled import uncompiled


def blocks(page):
    return [text.strip("\n") for text in parse(slim(page.encode())).block_texts()]


@pytest.mark.parametrize(
    ("page", "expected"),
    [
        ("<p>un<b>believ</b>able, <i>very</i> <a href=x>much</a>\n so", ["unbelievable, very much so"]),
        ("<p><span class=a>W</span><span class=b>ord</span>", ["Word"]),
        ("<p><span class=a>Price</span><span class=b>$5</span>", ["Price $5"]),
        ("<div>a<div>b</div>c</div>", ["a", "b", "c"]),
        ("one<br>two<br> <br>three", ["one\ntwo", "three"]),
        ("<p>a&nbsp;b &amp;lt; 1 < 2 &gt; 0 hy&shy;phen\u3000x", ["a b &lt; 1 < 2 > 0 hyphen x"]),
        (
            "<p>10<sup>6</sup> H<sub>2</sub>O on the 1<sup>st</sup><sup><a href=#n>[1]</a></sup>",
            ["10^6 H2O on the 1st"],
        ),
        ("<p><ruby>漢<rt>kan</rt>字<rt>ji</rt></ruby>", ["漢字"]),
        ("<h2>Usage<a href=#usage>¶</a></h2>", ["Usage"]),
        ("<p>a <noscript><img></noscript>b", ["a b"]),
        ("<ol start=9><li>a<li><p>b<ul><li>c</ul><li>d</ol>", ["9. a", "10. b", "- c", "11. d"]),
        ("<table><tr><td><th>b<tr><td><p>1</p><td><td>x<br>y</table>", ["| b", "1 | | x y"]),
        ("<table><tr><td>Menu<td><h1>Title</h1><p>Text</table>", ["Menu", "Title", "Text"]),
        ("<pre><span>if</span> a:\n\t<b>b</b>\n\n  c<button>Copy</button></pre>", ["if a:\n\tb\n\n  c"]),
        ("<pre><div>a</div><div>  b</div></pre>", ["a\n  b"]),
        ("<pre><div>a<br></div><div><br></div><div>  b<br></div></pre>", ["a\n\n  b"]),
        ("<p><code>a<br>\n&nbsp;&nbsp;b</code></p>", ["a\n  b"]),
        ("<table><tr><td class=linenos><pre>1\n2</pre><td><pre>a\n b</pre></table>", ["a\n b"]),
        ("<xmp><b>&amp;</b></xmp>", ["<b>&amp;</b>"]),
        ("<script><!-- document.write('<script>a</script>'); b //--></script><p>c", ["c"]),
        ("<iframe src=x /><p>After", ["After"]),
        ("<div role=tabpanel hidden><p>Second tab</p></div>", ["Second tab"]),
        ('<div class="hidden md:block">Wide</div><div hidden id="S:1">Late</div>', ["Wide", "Late"]),
    ],
)
def test_layout(page, expected):
    assert blocks(page) == expected


@pytest.mark.parametrize(
    "hidden",
    [
        "<div hidden>x</div>",
        '<div style="color: red; DISPLAY : none !important">x</div>',
        '<span style="visibility:hidden">x</span>',
        '<span aria-hidden="true">x</span>',
        "<span class=sr-only>x</span>",
        "<div class='a d-none'>x</div>",
        "<template><p>x</p></template><svg><title>x</title><text>x</text></svg><style>x</style><!-- x -->",
        "<select><option>x</select><textarea><p>x</textarea>",
        f"<div hidden>{'keyword ' * 500}</div>",
    ],
    ids=range(9),
)
def test_hidden_text_stays_out(hidden):
    assert blocks(f"<p>a</p>{hidden}<p>b</p>") == ["a", "b"]


def test_a_page_that_is_hidden_as_a_whole_is_read():
    content = f"<p>{'word ' * 25}</p>" * 12
    assert len(blocks(f'Loading<div style="display:none">{content}</div>')) == 13


PAGES = st.lists(st.sampled_from(PAGE_PARTS), max_size=40).map(
    lambda pieces: "<body>" + "".join(pieces) + "end"
)


@given(PAGES)
def test_blocks_hold_the_text_of_the_whole_page_in_order(page):
    tree = LexborHTMLParser(page)
    tree.strip_tags(["script", "style", "iframe"])
    found = "".join(blocks(page)).replace("-", "").replace("|", "")  # less bullets and cell bars
    assert "".join(found.split()) == "".join(tree.body.text().split())


def depth_of(node):
    return max((1 + depth_of(child) for child in node.iter() if child.is_element_node), default=0)


@given(
    st.recursive(
        st.just("x"),
        lambda inner: st.builds(
            "<{0}>{1}</{0}>{2}".format, st.sampled_from(["div", "span", "b"]), inner, inner
        ),
    )
)
def test_the_cost_of_well_formed_markup_is_exact(page):
    body, cost = LexborHTMLParser(page).body, parse_cost(slim(page.encode()), 1000, 10**9)
    assert (cost.depth, cost.elements, cost.bytes) == (depth_of(body), page.count("</"), len(page))


def test_attributes_count_wherever_they_are_repeated_and_whatever_came_between():
    """There are more spellings than slots, so that earlier ones are forgotten and met again."""
    rounds = "".join(f"<p class=c{n}>shown {n}<p class='c{n} hidden'>hidden {n}" for n in range(3000))
    assert blocks(rounds * 2) == [f"shown {n}" for n in range(3000)] * 2


def test_a_page_cannot_forge_a_reference_to_attributes():
    assert blocks("<p hidden>a<p _=1>b<p _=77777777777777777777777>c") == ["b", "c"]


@pytest.mark.parametrize("gap", ["=\x01", "\x01=", "\x0b=\x00"])
def test_a_control_byte_cannot_slip_a_tag_past_the_scan(gap):
    assert blocks(f'<p>a</p><meta content{gap}"><p _=0000000000000!>slipped in"><p>b') == ["a", "b"]


@pytest.mark.parametrize(
    ("page", "expected"),
    [
        ("<div>\n <b>a</b>\n <b>b</b>\n</div>\r\n<div>\n<link>\nc</div>", ["a b", "c"]),
        ("<div><b>a</b>\n<div hidden>x</div>\n<b>b</b></div>", ["a b"]),
        ("<b>a</b>\n</div><b>b</b><td>\n<b>c</b>", ["a b c"]),
        ("<pre>\n  <b>a</b>\n  <b>b</b>\n</pre>", ["  a\n  b"]),
        ("<pre><div>  <b>a</b></div>\n<div>    <b>b</b></div></pre>", ["  a\n    b"]),
    ],
)
def test_only_indentation_that_shows_nothing_is_left_out(page, expected):
    assert blocks(page) == expected


def test_a_page_cut_after_an_opening_quote_is_not_read_past_its_end():
    assert uncompiled(slim)(b'<p>a<a class="').markup == b"<p>a"
