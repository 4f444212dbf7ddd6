import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from protego import Protego

from core.errors import UsageError
from pipeline.opt_outs import rules
from pipeline.opt_outs.robots import site_and_target
from pipeline.opt_outs.settings import AI_AGENTS, RobotsSettings

ROBOTS = """User-agent: *
Disallow: /admin

# No AI
User-agent: GPTBot
User-agent: other
Disallow: /
Allow: /open
"""


def barred(body, target="/page", agents=AI_AGENTS):
    body = body.encode() if isinstance(body, str) else body
    number = rules.barred_agent(rules.robots_rules(body, agents), target)
    return None if number is None else agents[number]


@pytest.mark.parametrize(
    "body",
    [
        ROBOTS,
        ROBOTS.replace("\n", "\r\n\r\n"),
        ROBOTS.replace("\n", "\r"),
        ROBOTS.lower().replace(": ", " :\t"),
        ROBOTS.replace("GPTBot", "Bingbot, GPTBot/1.2 # both"),
        ROBOTS[ROBOTS.index("User-agent: G") :].encode("utf-8-sig"),
        ROBOTS.encode("utf-16"),
        f"# Café\n{ROBOTS}".encode("cp1252"),
    ],
    ids=range(8),
)
def test_files_as_people_save_them(body):
    assert [barred(body, target) for target in ("/page", "/open/a")] == ["GPTBot", None]


@pytest.mark.parametrize("agent", ["*", "Applebot", "Googlebot", "ChatGPT-User", "NotGPTBot"])
def test_only_a_group_that_names_an_ai_agent_counts(agent):
    assert barred(f"User-agent: {agent}\nDisallow: /\nUser-agent: GPTBot\nDisallow:") is None


def test_the_wildcard_can_be_asked_for():
    agents = RobotsSettings(agents=["ClaudeBot", "*"]).agents
    assert [barred(ROBOTS, target, agents) for target in ("/admin", "/page")] == ["*", None]


PATHS = st.text("/ab?", max_size=4).map("/".__add__)
LINES = st.one_of(
    st.sampled_from(["GPTBot", "ClaudeBot", "other"]).map("User-agent: {}".format),
    st.builds(
        "{}: {}{}".format, st.sampled_from(["Allow", "Disallow"]), PATHS, st.sampled_from(["", "$", "*b"])
    ),
    st.sampled_from(["", "Disallow:", "Disallow: /", "Crawl-delay: 1", "Sitemap: /s.xml", "# note"]),
)


@given(st.lists(LINES, max_size=14).map("\n".join), PATHS)
def test_the_groups_are_those_that_protego_finds_in_the_whole_file(body, target):
    whole, agents = Protego.parse(body), ("GPTBot", "ClaudeBot")
    expected = [agent for agent in agents if not whole.can_fetch(f"https://t.test{target}", agent)]
    assert barred(body, target, agents) == next(iter(expected), None)


@given(st.text("/[]%*$?#@:\\\0é\u2100 ", max_size=12), st.text("/[]%*$?#@:\\\0é\u2100 ", max_size=12))
def test_odd_rules_and_addresses_raise_nothing(rule, path):
    _, target = site_and_target(f"https://t.test/{path}")
    assert barred(f"User-agent: CCBot\nDisallow: /\nDisallow: {rule}", target) == "CCBot"


def test_a_site_is_a_scheme_a_host_and_a_port():
    same = ["https://bücher.test", "HTTPS://user@XN--BCHER-KVA.test.:443/#top"]
    other = ["http://bücher.test/", "https://bücher.test:8443/", "https://www.bücher.test/"]
    assert site_and_target(same[0]) == site_and_target(same[1])
    assert len({site_and_target(url) for url in same + other}) == 4
    assert {site_and_target(url) for url in (None, "", "dns:t.test", "http://[x/", "http://t:x/")} == {None}


def test_the_first_tdm_rule_that_matches_decides():
    places = [("/free/*.html$", 0), ("/free", 1), ("/news", "1"), ("/news/open", 0), ("/odd", "yes")]
    kept = rules.tdm_rules(json.dumps([{"location": a, "tdm-reservation": b} for a, b in places]).encode())
    targets = ["/free/a.html", "/free/a.pdf", "/news/open", "/odd", "/"]
    assert [rules.is_reserved(kept, target) for target in targets] == [False, True, True, False, False]


@pytest.mark.parametrize("body", [b"", b"{", b"null", b"[1, {}]", b'[{"location": 1, "tdm-reservation": 1}]'])
def test_a_broken_tdm_file_reserves_nothing(body):
    assert not rules.is_reserved(rules.tdm_rules(body), "/")


@pytest.mark.parametrize(
    "values", [{"agents": "bots.txt"}, {"agents": "A,B"}, {"agents": "GPTBot CCBot"}, {"captures": "latest"}]
)
def test_settings_that_would_match_nothing_are_refused(values):
    with pytest.raises(UsageError, match=r"crawler's name|snapshot's id"):
        RobotsSettings.parse(values, "robots")
