"""Cut a site's robots.txt or tdmrep.json down to what concerns AI, and hold addresses against that.

protego matches the paths. The groups are picked here, because protego falls back on `*`, gives
`Applebot-Extended` the rules of `Applebot`, and would parse every file whole, though few name an AI agent.
"""

import functools
import re
from collections.abc import Sequence

import orjson
from protego import Protego
from w3lib.encoding import html_to_unicode

# A line's field and value. Like protego, it forgives a missing colon and some misspellings.
_LINE = re.compile(
    r"[ \t]*+(?:(?P<agent>user[- ]?agent)|(?P<rule>allow|dis+al+ow)|(?P<other>crawl-delay|content-signal))"
    r"[ \t:]++(?P<value>[^#]*)",
    re.IGNORECASE | re.ASCII,
)
_BETWEEN_NAMES = re.compile(r"[\s,;/()*]+")
_ANY_SITE = "https://site.invalid"  # before a path, which alone could be taken for a host


def robots_rules(body: bytes, agents: Sequence[str]) -> str:
    """JSON: for each group that names some of the agents, their numbers and its rules. "" for none."""
    text, numbers = _decoded(body), _numbers(tuple(agents))
    if not any(map(text.lower().__contains__, numbers)):
        return ""
    groups: list[tuple[set[int], list[str]]] = []
    named: set[int] = set()
    rules: list[str] = []
    has_ended = True  # the list of a group's agents
    for line in filter(None, map(_LINE.match, text.splitlines())):
        value = line["value"].strip()
        if line["agent"]:
            if has_ended:
                groups.append((named := set(), rules := []))
            words = (value.lower(), *_BETWEEN_NAMES.split(value.lower()))
            named.update(numbers[word] for word in words if word in numbers)
        elif line["rule"] and named and value:
            rules.append(f"{'allow' if line['rule'].lower() == 'allow' else 'disallow'}: {value}\n")
        has_ended = not line["agent"]
    kept = [(sorted(named), "".join(rules)) for named, rules in groups if rules]
    return orjson.dumps(kept).decode() if kept else ""


def barred_agent(rules: str, target: str) -> int | None:
    """The number of the first agent that may not fetch this path and query."""
    return next((agent for agent, parser in _parsers(rules) if _bars(parser, target)), None)


def tdm_rules(body: bytes) -> str:
    """JSON: each rule's location and whether it reserves. "" for a file that reserves nothing."""
    try:
        listed = orjson.loads(_decoded(body))
    except orjson.JSONDecodeError:
        return ""
    rules = [
        (rule["location"].split()[0], str(rule.get("tdm-reservation")) == "1")
        for rule in (listed if isinstance(listed, list) else [listed])
        if isinstance(rule, dict) and isinstance(rule.get("location"), str) and rule["location"].split()
    ]
    return orjson.dumps(rules).decode() if any(reserves for _, reserves in rules) else ""


def is_reserved(rules: str, target: str) -> bool:
    """The first rule that matches decides, and not the longest as in robots.txt."""
    return next((reserves for parser, reserves in _locations(rules) if _bars(parser, target)), False)


def _decoded(body: bytes) -> str:
    return html_to_unicode("charset=utf-8", body)[1]


@functools.lru_cache(maxsize=4)
def _numbers(agents: tuple[str, ...]) -> dict[str, int]:
    return {agent.lower(): number for number, agent in enumerate(agents)}


@functools.lru_cache(maxsize=4)  # a site's pages come together
def _parsers(rules: str) -> list[tuple[int, Protego]]:
    """An agent has the rules of all its groups. Of agents with the same groups, the first will do."""
    groups = orjson.loads(rules or "[]")
    firsts: dict[tuple[int, ...], int] = {}
    for agent in sorted({agent for named, _ in groups for agent in named}):
        firsts.setdefault(tuple(n for n, (named, _) in enumerate(groups) if agent in named), agent)
    return [(agent, _parser("".join(groups[n][1] for n in own))) for own, agent in firsts.items()]


@functools.lru_cache(maxsize=4)
def _locations(rules: str) -> list[tuple[Protego, bool]]:
    return [(_parser(f"disallow: {place}"), reserves) for place, reserves in orjson.loads(rules or "[]")]


def _parser(rules: str) -> Protego:
    return Protego.parse(f"user-agent: *\n{rules}")


def _bars(parser: Protego, target: str) -> bool:
    return not parser.can_fetch(_ANY_SITE + target, "any")
