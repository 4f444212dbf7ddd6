import base64
import random
import string

import numpy as np
import pytest

from pipeline.filters.content.token_kl import TokenKl, chance_divergence
from tests.corpora import varied_pages
from tests.pipeline.dedup.in_memory import judge

DRAW = random.Random(0)
CORPUS = [page["text"] for page in varied_pages(200)]


def drawn(characters, length, weights=None):
    return "".join(DRAW.choices(characters, weights, k=length))


def test_the_divergence_is_the_one_worked_by_hand():
    """Of the corpus's 64 pairs of letters, a text of 2 letters has 4: log2(64 / 4) bits."""
    rows = judge(TokenKl, [drawn("abcdefgh", 2000) for _ in range(2000)] + [drawn("ab", 2000)])
    assert rows[-1]["token_kl_divergence"] == pytest.approx(4, abs=0.05)
    assert [row["reason"] for row in rows] == [None] * 2000 + ["outlier_tokens"]


def test_the_divergence_of_chance_is_what_simulation_gives():
    shares = 1 / np.arange(1, 3001) / (1 / np.arange(1, 3001)).sum()
    for index, length in [(1, 128), (5, 2048)]:
        draws = np.random.default_rng(0).multinomial(length, shares, 200) / length
        simulated = (draws * np.log2(np.where(draws, draws / shares, 1))).sum(axis=1).mean()
        assert chance_divergence(shares)[index] == pytest.approx(simulated, abs=0.03)


def test_shortness_alone_costs_nothing():
    han, weights = [chr(0x4E00 + n) for n in range(3000)], [1 / n for n in range(1, 3001)]
    rows = judge(TokenKl, [drawn(han, length, weights) for length in [2000] * 100 + [100] * 50 + [99]])
    assert np.mean([row["token_kl_divergence"] for row in rows[100:150]]) < 0.1
    assert (rows[-1]["token_kl_divergence"], rows[-1]["skipped"]) == (None, "too_short")


def test_dumps_go_and_even_a_huge_one_does_not_become_the_reference():
    junk = [
        base64.b64encode(DRAW.randbytes(900)).decode(),
        " ".join(DRAW.randbytes(4).hex() for _ in range(100_000)),
        drawn(string.punctuation + " ", 900),
        ("Река течёт на север. " * 20).encode().decode("latin-1"),
    ]
    reasons = [row["reason"] for row in judge(TokenKl, junk + CORPUS)]
    assert reasons == ["outlier_tokens"] * len(junk) + [None] * len(CORPUS)


def test_a_language_or_script_with_little_text_is_a_counted_skip():
    texts = [drawn("qxz ", 500), drawn("абвг ", 500), *CORPUS]
    rows = judge(TokenKl, texts, language=["eu", *["en"] * (len(texts) - 1)])
    assert [(row["reason"], row["skipped"]) for row in rows[:2]] == [
        (None, "too_little_text:eu-Latin"),
        (None, "too_little_text:en-Cyrillic"),
    ]


def test_each_language_is_its_own_reference():
    other = [drawn("qxzj ", 2000) for _ in range(30)]
    texts, languages = [other[0], *other, *CORPUS], ["en"] + ["eu"] * 30 + ["en"] * len(CORPUS)
    rows = judge(TokenKl, texts, language=languages)
    assert [(row["reason"], row["skipped"]) for row in rows[:2]] == [("outlier_tokens", None), (None, None)]


def test_code_tables_and_quotations_in_another_script_are_not_held_against_a_page():
    page, dump = max(CORPUS, key=len).replace("\n", " "), drawn(string.punctuation, 3000)
    texts = [dump, f"{page}\n{dump}", f"{page}\n{drawn('αβγδ ', 300)}", page, *CORPUS]
    kinds = ["p", "pt", "pp", "p", *("p" * (text.count("\n") + 1) for text in CORPUS)]
    code, *pages = judge(TokenKl, texts, line_kinds=kinds, domain=["code"] + [None] * (len(texts) - 1))[:4]
    assert (code["reason"], code["skipped"]) == (None, "domain:code")
    divergences = [row["token_kl_divergence"] for row in pages]
    assert divergences == pytest.approx([divergences[-1]] * 3, abs=0.02)
