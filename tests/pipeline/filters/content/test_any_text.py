import gzip
import json
from collections import Counter, defaultdict

import pytest

from pipeline.dedup.paragraphs import ParagraphDedup
from pipeline.filters.content.ngram_coverage import NgramCoverage
from pipeline.filters.content.refinedweb import RefinedWeb
from pipeline.filters.content.strip_urls import StripUrls
from pipeline.filters.content.token_kl import TokenKl
from tests.corpora import HOSTILE_TEXTS
from tests.pipeline.dedup.in_memory import judge
from tests.support import shared

ODD = [
    "",
    " ",
    "\n\n",
    "...",
    "a\r\nb\r\n",
    "^" * 300_000,
    "a " * 100_000,
    "😀 " * 100,
    "长a" * 50_000,
    "www." * 50_000,
]


@pytest.mark.parametrize("stage", [NgramCoverage, TokenKl, RefinedWeb, StripUrls, ParagraphDedup])
def test_odd_texts_keep_their_kinds_in_step_and_none_is_emptied_without_a_reason(stage):
    texts = ODD + HOSTILE_TEXTS
    for text, row in zip(texts, judge(stage, texts), strict=True):
        assert row["reason"] or len(row["line_kinds"]) == row["text"].count("\n") + 1
        assert row["reason"] or row["text"] or not text
    assert judge(stage, []) == []


@pytest.mark.parametrize(("name", "lines"), [("multilingual", 10), ("xquad_wikipedia_paragraphs", 1)])
def test_good_documents_of_every_language_pass_unchanged(name, lines):
    by_language = defaultdict(list)
    with gzip.open(shared(f"data/text/{name}.jsonl.gz"), "rt", encoding="utf-8") as stream:
        for row in map(json.loads, stream):
            by_language[row["lang"]].append(row["text"])
    pairs = [
        (k, "\n".join(v[n : n + lines])) for k, v in by_language.items() for n in range(0, len(v), lines)
    ]
    languages, texts = map(list, zip(*pairs, strict=True))
    for stage in (NgramCoverage, TokenKl):
        rows = zip(pairs, judge(stage, texts, language=languages), strict=True)
        harmed = Counter(code for (code, text), row in rows if row["reason"] or row["text"] != text)
        assert all(count <= 0.02 * languages.count(code) for code, count in harmed.items()), harmed
    judged = {
        code
        for code, row in zip(languages, judge(TokenKl, texts, language=languages), strict=True)
        if not row["skipped"]
    }
    assert judged >= by_language.keys() - {"zho_Hans"}  # it has too few characters here, but enough in XQuAD
