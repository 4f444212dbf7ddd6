"""The commands, settings, make targets, paths and links that the README and the docs name all exist."""

import functools
import re
import shlex
from pathlib import Path

import pytest
from markdown_it import MarkdownIt

from crawlmill.cli import build_parser
from docs.make_reference import SECTIONS, settings_of

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
SOURCE_FOLDERS = "benchmarks|classifiers|core|crawlmill|dashboard|flows|infra|pipeline|tests|training"
MARKDOWN = MarkdownIt().enable("table")

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


@functools.cache
def blocks_of(page):
    return MARKDOWN.parse(page.read_text(encoding="utf-8"))


def tokens(page):
    return [token for block in blocks_of(page) for token in (block, *(block.children or ()))]


def shell_lines(page):
    blocks = [one.content for one in tokens(page) if one.type == "fence" and one.info in ("", "sh")]
    return "".join(blocks).replace("\\\n", " ").splitlines()


def code(page):
    return shell_lines(page) + [token.content for token in tokens(page) if token.type == "code_inline"]


def anchors(page):
    """As GitHub makes them."""
    blocks = blocks_of(page)
    titles = [blocks[at + 1].content for at, block in enumerate(blocks) if block.type == "heading_open"]
    return {re.sub(r"[^\w\- ]", "", title.lower()).replace(" ", "-") for title in titles}


@pytest.fixture(scope="module")
def parser():
    return build_parser()


@each_page
def test_commands_parse(page, parser):
    for line in shell_lines(page):
        if found := re.match(
            r"(?:\w+=\S+ )*(?:\.venv/bin/|torchrun .* )?crawlmill (.*?)(?: [|>] .*)?$", line
        ):
            try:
                parser.parse_args(shlex.split(found[1], comments=True))
            except SystemExit as stop:
                assert stop.code == 0, line


@each_page
def test_settings_exist(page):
    for line in code(page):
        for section, key in re.findall(r"--set '?([a-z0-9_]+)\.([a-z][\w.]*)=", line):
            if section in SECTIONS:  # the others are training's, or a user's stage
                known = [
                    one.key.replace("NAME", r"\w+") + (r"(\.\w+)?" if "each name" in one.values else "")
                    for one in settings_of(section)
                ]
                assert re.fullmatch("|".join(known), key), line


@each_page
def test_make_targets_exist(page):
    targets = re.findall(r"(?m)^([\w-]+):", (ROOT / "Makefile").read_text())
    named = {found[1] for line in code(page) if (found := re.match(r"(?:\$ )?make ([\w-]+)", line))}

    assert named - set(targets) == set()


@each_page
def test_source_paths_exist(page):
    text = "\n".join(code(page))
    paths = re.findall(rf"(?<![\w/])(?:{SOURCE_FOLDERS})/[\w/.-]*(?:/|\.\w+)(?![\w/])", text)
    modules = [
        name.replace(".", "/") for name in re.findall(rf"python -m ((?:{SOURCE_FOLDERS})[\w.]*)", text)
    ]

    assert [path for path in paths if not (ROOT / path).exists()] == []
    assert [name for name in modules if not any(ROOT.glob(f"{name}*"))] == []


@each_page
def test_links_resolve(page):
    targets = [token.attrGet("href") or token.attrGet("src") for token in tokens(page)]
    for target in {target for target in targets if target and "://" not in target}:
        name, _, anchor = target.partition("#")
        linked = page.parent / name if name else page
        assert linked.exists(), target
        assert not anchor or anchor in anchors(linked), target


def test_the_known_faults_name_tests_that_exist():
    source = "".join(path.read_text(encoding="utf-8") for path in ROOT.glob("tests/**/test_*.py"))
    named = [name for name in code(ROOT / "docs/known-faults.md") if name.startswith("test_")]

    assert named
    assert [name for name in named if f"def {name}" not in source] == []


def test_the_readme_leads_to_every_page():
    readme = (ROOT / "README.md").read_text(encoding="utf-8")

    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in readme] == []
