import textwrap
import zlib

import pypdfium2
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from core import extras
from core.errors import UsageError
from pipeline.extraction.page import PageLimitError
from pipeline.extraction.pdf import words
from pipeline.extraction.pdf.text import pdf_text
from pipeline.extraction.stage import Extract
from tests import runs
from tests.pdfs import FONT, pdf, stream, text
from tests.warcs import response, write_warc

RIVER = (
    "The river rises in the hills above the town, and runs for Sixty miles through farms and woods. "
    "In spring it floods the low fields, which is why the old houses all stand on the northern bank."
)
MILL = (
    "A mill has stood by the bridge since the year 1400, though little of the first one is left today. "
    "Its wheel turned until the war, when the last miller sold the stones and moved to the coast."
)
HELLO = text(72, 700, "Hello")


def lines_of(*pages, **options):
    return pdf_text(pdf(*pages, **options)).split("\n")


def wrapped(paragraph, width=36):
    return textwrap.wrap(paragraph, width)


def with_letters(letters):
    """Arguments for `pdf`: a font whose a, b, c... stand for these."""
    pairs = "".join(f"<{97 + n:02x}><{one.encode('utf-16-be').hex()}>" for n, one in enumerate(letters))
    table = f"begincmap {len(letters)} beginbfchar {pairs} endbfchar endcmap".encode()
    return {"font": FONT.replace(b">>", b"/ToUnicode 4 0 R>>"), "more": [stream(table)]}


def test_paragraphs_are_joined_and_headings_and_lists_are_not():
    items = ["• one item that goes on for so long", "  that it wraps", "• another"]
    page = text(72, 720, "The River", size=16) + text(72, 700, *wrapped(RIVER), *wrapped("   " + MILL))
    assert lines_of(page + text(72, 500, *items, "Short line", "and another")) == [
        "The River",
        RIVER,
        MILL,
        "• one item that goes on for so long that it wraps",
        "• another",
        "Short line",
        "and another",
    ]


def test_double_spacing_parts_no_paragraph():
    assert lines_of(text(72, 700, *wrapped(RIVER), leading=24)) == [RIVER]


def test_a_hyphen_goes_unless_the_word_has_one():
    lines = ["A well-known fact is that the north-", "ern bank is higher, as is also well-"]
    lines += ["known to the people of the old Anglo-", "Saxon town, who were all counted in 19-", "21."]
    assert lines_of(text(72, 700, *lines)) == [
        "A well-known fact is that the northern bank is higher, as is also well-known to the people of "
        "the old Anglo-Saxon town, who were all counted in 19-21."
    ]


@pytest.mark.parametrize("drawn", ["in order", "backwards", "row by row", "turned left", "turned right"])
def test_columns_are_read_one_after_the_other(drawn):
    title = text(150, 740, "A title that spans both of the columns", size=14)
    left = [text(50, 700 - 12 * n, line) for n, line in enumerate(wrapped(RIVER))]
    right = [text(320, 700 - 12 * n, line) for n, line in enumerate(wrapped(MILL))]
    note = text(150, 500, "A closing note that spans them again.")
    parts = {
        "backwards": [note, *right, *left, title],
        "row by row": [title, *(a + b for a, b in zip(left, right, strict=True)), note],
        "turned left": [b"0 1 -1 0 800 0 cm\n", note, *right, *left, title],
        "turned right": [b"0 -1 1 0 0 700 cm\n", note, *right, *left, title],
    }.get(drawn, [title, *left, *right, note])
    assert lines_of(b"".join(parts)) == [
        "A title that spans both of the columns",
        RIVER,
        MILL,
        "A closing note that spans them again.",
    ]


def test_a_table_is_read_by_rows():
    rows = [("Town", "Miles"), ("Avon", "12"), ("Brent", "7"), ("Clyde", "31")]
    page = b"".join(text(72, 700 - 12 * n, a) + text(300, 700 - 12 * n, b) for n, (a, b) in enumerate(rows))
    assert lines_of(page) == [" ".join(row) for row in rows]


def test_a_paragraph_goes_on_past_running_headers_and_page_numbers():
    lines = wrapped(RIVER.replace("Sixty", "sixty").replace(". In", "; in").replace(";", ","))
    pages = [
        text(72, 760, "County History")
        + text(72, 700, *lines[2 * n : 2 * n + 2])
        + text(300, 40, f"- {n + 9} -")
        for n in range(3)
    ]
    assert len(lines) == 6
    assert lines_of(*pages) == [" ".join(lines)]


def test_chapter_titles_are_no_running_headers():
    bodies = [text(72, 600, runs.words(n, 2)) for n in range(9)]
    pages = [text(72, 700, f"Chapter {n // 3}") * (n % 3 == 0) + body for n, body in enumerate(bodies)]
    assert [line for line in lines_of(*pages) if "Chapter" in line] == [f"Chapter {n}" for n in range(3)]


def test_ligatures_rare_letters_and_scripts_without_spaces():
    assert lines_of(text(72, 700, "ax b"), **with_letters("ﬁ𝑥")) == ["fix 𝑥"]
    assert lines_of(text(72, 700, "ab" * 15, "ab" * 15, "a"), **with_letters("山水")) == ["山水" * 30 + "山"]


def test_columns_in_hebrew_are_read_from_the_right():
    page = text(50, 700, *["a" * 30] * 3) + text(320, 700, *["b" * 30] * 3)
    assert "".join(pdf_text(pdf(page, **with_letters("אב"))).split()) == "ב" * 90 + "א" * 90


def reason_for(data):
    with pytest.raises(PageLimitError) as refusal:
        pdf_text(data)
    return str(refusal.value)


def test_each_kind_of_bad_file_has_its_reason():
    picture = b"612 0 0 792 0 0 cm BI /W 1 /H 1 /BPC 8 /CS /G ID x EI"
    assert reason_for(pdf(picture)) == "pdf_no_text"
    assert reason_for(pdf(HELLO)[:-40]) == "pdf_truncated"
    assert reason_for(b"%PDF-1.4\nnonsense\n%%EOF") == reason_for(b"Not found") == "pdf_damaged"
    assert reason_for(pdf(HELLO, HELLO).replace(b"6 0 R]", b"9 0 R]")) == "pdf_damaged"  # a page is missing
    assert reason_for(pdf(text(72, 700, "abab"), **with_letters("\ue001\ue002"))) == "pdf_unreadable"
    assert reason_for(pdf(HELLO, password=b"secret")) == "pdf_encrypted"
    assert reason_for(pdf()) == "pdf_damaged"  # whatever the last error was


def test_a_file_that_opens_without_a_password_is_read_if_it_allows_copying():
    assert lines_of(HELLO, password=b"") == ["Hello"]
    assert reason_for(pdf(HELLO, password=b"", permissions=-4 & ~16)) == "pdf_encrypted"


@pytest.mark.parametrize(
    ("limit", "needed"),
    [("MAX_PAGES", 2), ("MAX_CHARACTERS", 10), ("MAX_PAGE_CHARACTERS", 5), ("MAX_INFLATED_BYTES", 20_000)],
)
def test_limits_count_work(monkeypatch, limit, needed):
    image = stream(zlib.compress(bytes(50_000)), b"/Subtype/Image/Filter/FlateDecode")
    data = pdf(*[HELLO.ljust(10_000)] * 2, more=[image])
    monkeypatch.setattr(words, limit, needed)
    assert pdf_text(data) == "Hello\nHello"
    monkeypatch.setattr(words, limit, needed - 1)
    assert reason_for(data) == "pdf_too_large"


PIECES = st.tuples(
    st.integers(0, 500), st.integers(0, 60), st.text("ab.• ", max_size=40), st.sampled_from([1, 10, 30])
)


@settings(max_examples=60)
@given(st.lists(PIECES, max_size=25))
def test_no_letter_is_lost_or_repeated_wherever_it_stands(pieces):
    data = pdf(HELLO + b"".join(text(x, 12 * y, line, size=size) for x, y, line, size in pieces))
    drawn = pypdfium2.PdfDocument(data)[0].get_textpage().get_text_range()
    assert sorted("".join(pdf_text(data).split())) == sorted("".join(drawn.split()))


@settings(max_examples=60)
@given(st.integers(0, 600), st.binary(max_size=8))
def test_damage_gives_text_or_a_reason(at, noise):
    data = pdf(HELLO)
    try:
        assert pdf_text(data[:at] + noise + data[at + len(noise) :]).strip()
    except PageLimitError as error:
        assert str(error) in [reason.name for reason in Extract.reasons]


@pytest.fixture
def crawl(tmp_path):
    file, as_pdf = pdf(text(72, 700, *wrapped(RIVER))), {"Content-Type": "application/pdf"}
    records = [
        response("https://t.test/stated", file, http=as_pdf),
        response("https://t.test/unstated", file, http={"Content-Type": "application/octet-stream"}),
        response("https://t.test/cut", file, http=as_pdf, warc={"WARC-Truncated": "length"}),
        response("https://t.test/locked", pdf(HELLO, password=b"secret"), http=as_pdf),
        response("https://t.test/reserved", file, http=as_pdf | {"X-Robots-Tag": "noai"}),
        response("https://t.test/page", f"<html><p>{MILL}", http=as_pdf),
    ]
    return write_warc(tmp_path / "in.warc.gz", records)


def test_one_setting_turns_it_on(crawl, tmp_path):
    out, options = tmp_path / "out", {"only": ["opt_out"], "skip": ["tokenize"]}
    runs.run(crawl, out, **options)
    assert {row["reason"] for row in runs.ledger(out)} == {"not_html"}
    report = runs.run(crawl, out, set={"read.pdf": True, "read.keep_truncated": True}, **options)
    reasons = [None, None, "truncated", "pdf_encrypted", "noai_header", None]
    assert [row["reason"] for row in runs.ledger(out)] == reasons
    assert [row["text"] for row in runs.documents(out)] == [RIVER, RIVER, MILL]
    assert runs.yield_of(report, "extract").models[-1].name.startswith("pypdfium2 ")


def test_without_the_extra_the_run_does_not_start(crawl, tmp_path, monkeypatch):
    monkeypatch.setattr(extras, "find_spec", lambda name: None)
    with pytest.raises(UsageError, match=r"read\.pdf needs pypdfium2.*extra `pdf`"):
        runs.prepare(crawl, tmp_path / "out", set={"read.pdf": True}, only=[], skip=["tokenize"])
