import codecs
import pickle

import pyarrow as pa
import pytest

from core.errors import UsageError
from pipeline.extraction.stage import Extract
from tests.support import run_stage

GOOD = b"<p>A neighbour that must be kept.</p>"


def batch(pages, content_type=None):
    """Bytes are pages, and strings ready texts."""
    return pa.record_batch(
        {
            "url": pa.array([None] * len(pages), pa.string()),
            "html": pa.array([p if isinstance(p, bytes) else None for p in pages], pa.large_binary()),
            "content_type": pa.array([content_type] * len(pages), pa.string()),
            "text": pa.array([p if isinstance(p, str) else None for p in pages], pa.string()),
        }
    )


def texts(outcome):
    return outcome.columns["text"].to_pylist()


def test_pages_are_extracted_and_ready_texts_pass_unchanged():
    ready = "  <b>As it is</b>\r\n```\nx\n```\n"
    outcome = run_stage(Extract, batch([GOOD, ready, " \n\u3000", "", b"<div></div>"]))
    assert texts(outcome)[:2] == ["A neighbour that must be kept.", ready]
    assert outcome.columns["line_kinds"].to_pylist() == ["p", "pcccp", "pp", "p", "p"]
    assert outcome.reasons.to_pylist() == [None, None, "no_text", "no_text", "no_text"]


def test_an_empty_batch_has_the_same_types():
    outcome = run_stage(Extract, batch([]))
    assert [column.type for column in (outcome.reasons, *outcome.columns.values())] == [pa.string()] * 3


CHINESE = "朱镕基在上海工作多年，后来到北京任职。"  # its second character is in GBK but not in GB2312
JAPANESE = "①今日はとても良い天気なので、公園を散歩しました。"  # its first character is Microsoft's addition
RUSSIAN = "Сегодня хорошая погода, и мы пошли гулять в парк."
SCRIPT = f"<script>{'var a = 1; ' * 2000}</script>"


@pytest.mark.parametrize(
    ("page", "content_type", "text"),
    [
        (f"<meta charset=gb2312>{SCRIPT}<p>{CHINESE}".encode("gbk"), None, CHINESE),
        (f"{SCRIPT}<p>{CHINESE}".encode("gbk"), "text/html; charset=GB2312", CHINESE),
        (f"{SCRIPT}<meta charset=gb2312><p>{CHINESE}".encode("gbk"), "text/html", CHINESE),
        (
            "<meta charset=utf-8><p>Привет, мир".encode("cp1251"),
            "text/html;charset=windows-1251",
            "Привет, мир",
        ),
        (codecs.BOM_UTF8 + "<p>Grüße".encode(), "text/html; charset=latin1", "Grüße"),
        ("<p>Grüße".encode("utf-16"), None, "Grüße"),
        (b"<meta charset=iso-8859-1><p>\x93Caf\xe9\x94", None, "“Café”"),
        ("<p>Grüße".encode(), "text/html; charset=nonsense", "Grüße"),
        (b"<meta charset=utf-8><title>\xff</title><p class=\xfe>Caf\xe9 au lait", None, "Caf\ufffd au lait"),
        (f"<meta charset=Shift_JIS><p>{JAPANESE}".encode("cp932"), None, JAPANESE),
        (f"<?xml version='1.0' encoding='EUC-JP'?><p>{JAPANESE[1:]}".encode("euc_jp"), None, JAPANESE[1:]),
        (f"<p>{JAPANESE[1:]}".encode("iso2022_jp"), "text/html; charset=ISO-2022-JP", JAPANESE[1:]),
        ("<meta charset=ks_c_5601-1987><p>똠방각하 이야기".encode("cp949"), None, "똠방각하 이야기"),
        (
            "<META HTTP-EQUIV=Content-Type CONTENT='text/html; CHARSET=Big5'><p>許功蓋".encode("big5"),
            None,
            "許功蓋",
        ),
        ("<p>วันนี้อากาศดี".encode("tis_620"), 'text/html; charset="TIS-620"', "วันนี้อากาศดี"),
        (f"<p>{RUSSIAN}".encode("cp1251"), None, RUSSIAN),
        (f"<p>{JAPANESE[1:]}".encode("cp932"), None, JAPANESE[1:]),
        (f"{SCRIPT}<p>{CHINESE}".encode("gbk"), None, CHINESE),
        (b"<p>Die Gr\xf6\xdfe der Stra\xdfe \xe4ndert sich.", None, "Die Größe der Straße ändert sich."),
    ],
    ids=range(19),
)
def test_encodings_are_read_as_a_browser_reads_them(page, content_type, text):
    assert texts(run_stage(Extract, batch([page], content_type))) == [text]


HOSTILE = {
    "nested divs": (lambda: "<div>" * 100_000, "too_deep"),
    "nested fonts": (lambda: "".join(f"<font id={n}>" for n in range(50_000)), "too_deep"),
    "end tags that close nothing": (lambda: "<span><div></span>" * 50_000, "too_deep"),
    "divs that close themselves": (lambda: "<div/>" * 50_000, "too_deep"),
    "a million rows": (lambda: "<table>" + "<tr><td>1" * 1_000_000, "too_many_elements"),
    "reopened tags": (
        lambda: "<p>" + "".join(f"<b id={n}>" for n in range(500)) + "<p>x" * 5000,
        "too_many_elements",
    ),
    "a reopened long tag": (lambda: f"<p><b class={'x' * 100_000}>" + "<p>x" * 5000, "too_large"),
    "many attributes": (lambda: "<p " + " ".join(f"a{n}" for n in range(100_000)) + ">", "too_complex"),
    "many tags, deep down": (lambda: "<div>" * 1500 + "</p>" * 500_000, "too_complex"),
    "many paragraphs": (lambda: "<p>x" * 100_001, "too_many_blocks"),
    "a formula of comments": (lambda: f"<p>So <math alttext={'%' * 500_000}></math>", None),
    "tags reopened in each row": (
        lambda: "<table>" + "".join(f"<i id={n}>" for n in range(500)) + "<tr>x" * 5000,
        "too_many_elements",
    ),
    "many bytes": (lambda: "word " * 4_000_000, "too_large"),
    "a huge colspan": (lambda: '<table><tr><td colspan="9007199254740991">Wide<td>cell</table>', None),
    "an unclosed template": (lambda: "<p>Some text.</p><svg><template>", None),
    "unclosed paragraphs and fonts": (lambda: "<p><font size=2>Old pages do this." * 5000, None),
    "unclosed items and cells": (
        lambda: "<p>Text.<ul>" + "<li><b>a" * 3000 + "<table>" + "<tr><td><i>b" * 3000,
        None,
    ),
    "indentation before many unused tags": (
        lambda: "<div>\n" + " " * 10**6 + "Text." + "<link>" * 10**6,
        None,
    ),
    "TeX that never closes": (lambda: "<p>" + "\\( a \\[ b " * 100_000, None),
}


@pytest.mark.parametrize("name", HOSTILE)
def test_a_hostile_page_is_read_or_refused_by_name_and_costs_no_neighbour(name):
    make, reason = HOSTILE[name]
    outcome = run_stage(Extract, batch([GOOD, make().encode(), GOOD]))
    assert outcome.reasons.to_pylist() == [None, reason, None]
    assert reason is None or reason in [known.name for known in Extract.reasons]


def test_the_depth_limit_is_the_deepest_page_allowed():
    pages = [b"<div>" * depth + b"Deep text." for depth in (50, 51)]
    assert run_stage(Extract, batch(pages), max_depth=50).reasons.to_pylist() == [None, "too_deep"]


@pytest.mark.parametrize("engine", ["crawlmill", "trafilatura"])
def test_a_page_gives_the_same_text_every_time(engine):
    if engine == "trafilatura":
        pytest.importorskip("trafilatura")
    text = " ".join(f"Sentence {n} is about the tides, and how they turn twice a day." for n in range(12))
    page = f"<html><body><article><p>{text}</p></article></body></html>".encode()
    extract = pickle.loads(pickle.dumps(Extract(Extract.settings_type(engine=engine))))
    outcome = extract.apply(batch([page, GOOD] * 10 + [b"<div>" * 5000]))
    assert texts(outcome)[:-1:2] == [text] * 10
    assert outcome.reasons[-1].as_py() == "too_deep"
    assert engine in extract.files[0].name


def test_a_missing_trafilatura_is_named_before_any_work(monkeypatch):
    monkeypatch.setattr("core.extras.find_spec", lambda name: None)
    with pytest.raises(UsageError, match="Install the extra `trafilatura`"):
        Extract(Extract.settings_type(engine="trafilatura"))
