"""The sample's pages: good ones of each domain, and a bad one for each stage."""

import random
import re
from collections.abc import Iterator
from dataclasses import dataclass
from html import escape
from pathlib import Path

from ruamel.yaml import YAML

NEWSLETTER = "Our newsletter arrives every Friday, and it brings the best stories of the week to your door."
PARAGRAPH_SENTENCES = 4


@dataclass(frozen=True)
class Page:
    url: str
    body: bytes
    status: str = "200 OK"
    content_type: str = "text/html; charset=utf-8"
    date: str = "2026-01-05T12:00:00Z"


def web_page(main: str) -> bytes:
    menu = "".join(f'<li><a href="/{name}">{name}</a></li>' for name in ("Home", "Archive", "About"))
    return (
        f"<!doctype html><title>A synthetic page</title><nav><ul>{menu}</ul></nav>"
        f"<main><article>{main}</article></main><footer>A synthetic page made by crawlmill.</footer>"
    ).encode()


def paragraphs(texts: list[str]) -> str:
    return "".join(f"<p>{escape(text)}</p>" for text in texts)


class Writer:
    """Seeded, so the sample is the same everywhere."""

    def __init__(self) -> None:
        self.random = random.Random(0)
        self.phrases = YAML(typ="safe", pure=True).load(Path(__file__).with_name("phrases.yaml"))

    def sentences(self, count: int, language: str = "en") -> list[str]:
        slots = {**self.phrases[language]["slots"], "n": range(3, 90)}
        return [
            re.sub(r"\{(\w+)\}", lambda slot: str(self.random.choice(slots[slot[1]])), template)
            for template in self.random.sample(self.phrases[language]["sentences"], count)
        ]

    def article(self, count: int = 16, language: str = "en") -> list[str]:
        found, gap = self.sentences(count, language), "" if language == "zh" else " "
        return [gap.join(found[n : n + PARAGRAPH_SENTENCES]) for n in range(0, count, PARAGRAPH_SENTENCES)]

    def lesson(self) -> str:
        """Two quadratic equations, solved."""
        html = ""
        for opening in ("Solve the quadratic equation", "As a second exercise, find both roots of"):
            p, q = self.random.sample(range(2, 60), 2)
            html += (
                f"<p>{opening} \\(x^2 - {p + q}x + {p * q} = 0\\). We look for two integers with the sum "
                f"{p + q} and the product {p * q}, and {p} and {q} have that property.</p>"
                f"<p>\\[x^2 - {p + q}x + {p * q} = (x - {p})(x - {q})\\]</p>"
                f"<p>Hence \\(x = {p}\\) or \\(x = {q}\\). "
                f"The discriminant is \\({p + q}^2 - 4 \\cdot {p * q} = {(p - q) ** 2}\\), "
                f"so the formula gives \\(\\frac{{{p + q} \\pm {abs(p - q)}}}{{2}}\\) too.</p>"
            )
        return html

    def tutorial(self) -> str:
        slots = self.phrases["en"]["slots"]
        items, field = self.random.choice(slots["people"]), self.random.choice(slots["stuff"])
        limit, count = self.random.sample(range(3, 900), 2)
        code = (
            f"import csv\n\ndef load_{items}(path):\n    with open(path) as {items}_file:\n"
            f"        return list(csv.DictReader({items}_file))\n\n"
            f"def total_{field}({items}, limit={limit}):\n    {field} = 0\n"
            f"    for row in {items}[:{count}]:\n"
            f'        if int(row["{field}"]) > limit:\n'
            f'            {field} += int(row["{field}"])\n'
            f"    return {field}\n\n"
            f"print(total_{field}(load_{items}('{items}_{count}.csv')))"
        )
        before = (
            f"This Python tutorial reads a file of {items} with the csv module and adds up their {field}. "
            f"The function skips each row whose value is {limit} or less, and it stops after {count} rows."
        )
        after = (
            f"Save the script as {items}_{field}.py and run it. It prints one integer, the total of {field}."
        )
        return f"{paragraphs([before])}<pre><code>{escape(code)}</code></pre>{paragraphs([after])}"


def good_pages(writer: Writer) -> Iterator[Page]:
    for n in range(160):
        extra = [NEWSLETTER] if n % 8 == 0 else []
        if n % 40 == 1:
            extra.append(f"Questions about this story go to editor{n}@almanac.test, and we answer them all.")
        yield Page(f"https://almanac.test/story/{n}", web_page(paragraphs(writer.article() + extra)))
    for n in range(40):
        yield Page(f"https://algebra.test/lesson/{n}", web_page(writer.lesson()))
        yield Page(f"https://python.test/tutorial/{n}", web_page(writer.tutorial()))
    for n in range(60):
        for language in ("de", "zh"):
            yield Page(
                f"https://almanac.test/{language}/{n}", web_page(paragraphs(writer.article(8, language)))
            )


def bad_pages(writer: Writer) -> Iterator[Page]:
    """Each URL under dropped.test starts with the stage that drops it."""

    def page(name: str, texts: list[str]) -> Page:
        return Page(f"https://dropped.test/{name}", web_page(paragraphs(texts)))

    yield Page("https://dropped.test/read/missing", web_page("<p>Not found.</p>"), status="404 Not Found")
    yield Page("https://dropped.test/read/paper.pdf", b"%PDF-1.7\n\x00\x01", content_type="application/pdf")
    yield page("url/freeporn", writer.article())
    opted_out = b'<meta name="robots" content="noai">' + web_page(paragraphs(writer.article()))
    yield Page("https://dropped.test/opt_out/noai", opted_out)
    rules = b"User-agent: GPTBot\nDisallow: /robots/\n"
    yield Page("https://dropped.test/robots.txt", rules, content_type="text/plain")
    yield page("robots/members", writer.article())
    yield Page("https://dropped.test/extract/app", b'<html><body><div id="app"></div><script>go()</script>')
    yield page("language/noise", ["0 1 22 3 44 5 66 7 88 9 10 11 12 13"])
    yield page("line_dedup/newsletter", [NEWSLETTER])
    for n in range(10):
        people = [f"Write to member{n}{letter}@roster.test about the club's year {n}." for letter in "abc"]
        yield Page(f"https://roster.test/sites/{n}", web_page(paragraphs(writer.article() + people)))
    log = "The worker {0} could not reach the store at port {1}, and it will try again in {0} seconds."
    yield page("ngram_coverage/log", [log.format(n, 9000 + n) for n in range(20)])
    jumbles = ["".join(writer.random.choices("qxzjvkw", k=30)) for _ in range(25)]
    yield page("token_kl/jumble", [" ".join([*writer.sentences(8), *jumbles]) + "."])
    yield page("repetition/echo", [" ".join(writer.article(4) * 3)])
    yield page("gopher/stub", writer.sentences(2))
    yield page("c4/placeholder", [*writer.article(), "Lorem ipsum stands here until the real text is ready."])
    yield page("fineweb/unfinished", [sentence.rstrip(".") for sentence in writer.sentences(14)])
    advert = "Watch amateur porn with cam girls, then meet a camgirl, and find anal porn or a blowjob video."
    yield page("dirty_words/advert", [*writer.article(8), advert])
    yield page("quality/keywords", [_keyword_spam(writer.random) for _ in range(6)])

    story = writer.article()
    yield page("twins/original", story)
    yield page("twins/copy", [*story, "It was first printed elsewhere."])
    older = web_page(paragraphs(writer.article()))
    yield Page("https://almanac.test/story/0", older, date="2025-12-01T08:00:00Z")


def _keyword_spam(draw: random.Random) -> str:
    words = (
        "cheap best buy online discount sale deals free shipping coupon price shoes watches bags outlet "
        "casino bonus loans download review top wholesale cheapest order now offers store the and with"
    )
    return " ".join(draw.choices(words.split(), k=24)) + "."
