import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pipeline.filters.content.refinedweb import RefinedWeb
from pipeline.filters.content.strip_urls import StripUrls
from tests.pipeline.dedup.in_memory import judge
from tests.runs import words

BODY = words(0, 400)


@pytest.mark.parametrize(
    ("line", "left"),
    [
        ("ÉTÉ À Paris", "ÉTÉ À Paris"),  # 5 capitals in 11 characters
        ("AB cD ", "AB cD "),  # exactly half
        ("ÉTÉ À NICE", None),
        ("20240301", None),
        ("Home", None),
        ("3 likes", None),
        ("(1.2K Views)", None),
        ("3 likes make a trend", "3 likes make a trend"),
        ("You have 2 items in cart today", "You have 2 today"),
        ("The mill is old. Read more...", "The mill is old."),
        ("Read more...", None),
        ("Read more... or less", "Read more... or less"),
        ("Sign-in to comment", "to comment"),
        ("Please Sign-in first", "Please Sign-in first"),
        ("Sign-in " + words(1, 9), words(1, 9)),
        ("Sign-in " + words(1, 10), "Sign-in " + words(1, 10)),
    ],
)
def test_each_line_rule(line, left):
    [row] = judge(RefinedWeb, [f"{BODY}\n{line}\n\n{BODY}"])
    assert row["text"] == (f"{BODY}\n{left}\n\n{BODY}" if left else f"{BODY}\n\n{BODY}")
    lost = len(line.split()) - len((left or "").split())
    assert row["refinedweb_words_removed"] == lost / (800 + len(line.split()))


@pytest.mark.parametrize(("body", "reason"), [(95, None), (94, "too_many_words_removed")])
def test_a_page_may_lose_five_words_in_a_hundred(body, reason):
    assert judge(RefinedWeb, [f"ONE TWO THREE FOUR FIVE\n{words(0, body)}"])[0]["reason"] == reason


def test_code_and_other_languages_are_spared_unless_the_published_rules_are_asked_for():
    texts, columns = (
        [f"{BODY}\n}}", "长江自西向东流入东海。"],
        {"line_kinds": ["pc", "p"], "language": ["en", "zh"]},
    )
    rows = judge(RefinedWeb, texts, **columns)
    assert [(row["text"], row["skipped"]) for row in rows] == [(texts[0], None), (texts[1], "language:zh")]
    assert [row["text"] for row in judge(RefinedWeb, texts, {"spare": []}, **columns)] == [BODY, ""]


@pytest.mark.parametrize(
    ("text", "left"),
    [
        ("See https://a.test/x?y=1&z=%20#top, then go.", "See, then go."),
        ("At WWW.a.test.", "At."),
        ("A page (http://a.test/Mill_(tool)) on mills", "A page () on mills"),
        ("One\n\nftp://a.test/file\n\nTwo", "One\n\nTwo"),
        ("详见https://a.test/x。谢谢", "详见。谢谢"),
        ("Awww.That is node.js 2.14.1.0", "Awww.That is node.js 2.14.1.0"),
    ],
)
def test_urls_leave_the_text(text, left):
    [row] = judge(StripUrls, [text])
    assert (row["text"], row["line_kinds"]) == (left, "p" * (left.count("\n") + 1))
    assert row["strip_urls_removed"] == (text != left)


def test_a_url_in_code_stays_and_a_page_of_urls_alone_is_dropped():
    code = f"{BODY}\ncurl https://a.test/"
    rows = judge(StripUrls, [code, "https://a.test/\nwww.b.test"], line_kinds=["pc", "pp"])
    assert [(row["text"], row["reason"]) for row in rows] == [(code, None), ("", "empty")]


@given(st.lists(st.text("aé\n", max_size=14).map("a{}a".format), max_size=4))
def test_at_most_two_newlines_stand_in_a_row(texts):
    assert [row["text"] for row in judge(StripUrls, texts)] == [re.sub("\n{3,}", "\n\n", t) for t in texts]


def test_a_url_with_accents_goes_whole():
    [row] = judge(StripUrls, ["See https://de.wikipedia.org/wiki/Kölner_Dom for more."])
    assert row["text"] == "See for more."
