import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pipeline.opt_outs.stage import OptOut
from tests import runs
from tests.support import run_stage
from tests.warcs import record, response, write_warc

BODY = "<p>A page of ordinary text, long enough to keep.</p>"


def judge(html=BODY, robots=None, reservation=None, **settings):
    page = html.encode() if isinstance(html, str) else html
    headers = {"content_type": None, "robots_header": robots, "tdm_header": reservation}
    columns = {name: pa.array([value], pa.string()) for name, value in headers.items()}
    return run_stage(
        OptOut, pa.record_batch(columns | {"html": pa.array([page], pa.large_binary())}), **settings
    )


def reason(*arguments, **options):
    return judge(*arguments, **options).reasons[0].as_py()


def meta(name, content):
    return f'<meta name="{name}" content="{content}">'


@pytest.mark.parametrize(
    "html",
    [
        meta("robots", "index, noai, noimageai"),
        "<META CONTENT=NoAI NAME=Robots>",
        "<meta content='noindex,noai' name=' robots '/>",
        meta("robots", "index") + meta("GPTBot", "noai"),
        f"<script>{'a = 1;' * 50_000}</script><body>{meta('robots', 'noai')}",
        meta("robots", "noai").encode("utf-16"),
    ],
    ids=range(6),
)
def test_noai_in_a_meta_tag(html):
    assert reason(html) == "noai_meta"
    assert reason(html, noai=False) is None


@pytest.mark.parametrize(
    "html",
    [
        meta("robots", "noimageai, noindex"),
        meta("robots", "noairport"),
        meta("keywords", "noai"),
        f"<!-- {meta('robots', 'noai')} -->",
        f"<script>tag = '{meta('robots', 'noai')}'</script>",
        "<p>Add &lt;meta name=robots content=noai&gt; to a page.</p>",
        "<meta name content> noai ",
        "",
    ],
)
def test_what_only_looks_like_it(html):
    assert reason(html) is None


@pytest.mark.parametrize(
    ("header", "expected"),
    [("NoAI", "noai_header"), ("noindex,CCBot: noai", "noai_header"), ("noimageai", None), ("none", None)],
)
def test_noai_in_a_header(header, expected):
    assert reason(robots=header) == expected


@pytest.mark.parametrize(
    ("header", "tag", "expected"),
    [
        ("1", None, "tdm_header"),
        (None, "1", "tdm_meta"),
        ("0", " 1 ", "tdm_meta"),
        ("1", "0", None),
        ("1", "yes", "tdm_header"),
        ("10", "2", None),
    ],
)
def test_a_tdm_meta_tag_overrides_the_header(header, tag, expected):
    html = meta("TDM-Reservation", tag) if tag else BODY
    assert reason(html, reservation=header) == expected
    assert reason(html, reservation=header, tdm=False) is None


@given(st.text("ab \n", max_size=200), st.text("ab \n", max_size=70))
def test_the_scan_finds_a_tag_at_any_offset(before, after):
    assert reason(f"{before}<meta name=robots content=noai>{after}") == "noai_meta"


def test_markup_that_cannot_be_read_is_a_counted_skip():
    assert judge("<div>" * 3000 + meta("robots", "noai")).skipped.to_pylist() == ["too_deep"]
    assert judge(None).skipped.to_pylist() == ["text_only"]


def test_a_run_drops_them_before_extraction(tmp_path):
    twice = b"HTTP/1.1 200 OK\r\nx-robots-tag: noindex\r\nX-Robots-Tag: noai\r\n\r\n" + BODY.encode()
    pages = [
        record("response", "https://t.test/0", twice),
        response("https://t.test/1", BODY, http={"TDM-Reservation": 1}),
        ("https://t.test/2", meta("robots", "noai") + BODY),
        ("https://t.test/3", BODY),
    ]
    out = tmp_path / "out"
    report = runs.run(write_warc(tmp_path / "a.warc", pages), out, only=["opt_out"], skip=["tokenize"])
    assert [row["reason"] for row in runs.ledger(out)] == ["noai_header", "tdm_header", "noai_meta", None]
    assert runs.yield_of(report, "extract").entered == 1
    assert not {"opt_out_tdm", "robots_header", "tdm_header"} & runs.documents(out)[0].keys()
