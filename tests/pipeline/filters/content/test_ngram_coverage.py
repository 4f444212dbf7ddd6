import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pipeline.filters.content.ngram_coverage import NgramCoverage
from pipeline.kernel_checks.plain.content import plain_coverage
from tests.pipeline.dedup.in_memory import judge
from tests.runs import words

DRAW = random.Random(0)
BEFORE, AFTER = words(1, 40), words(2, 40)
LOGS = {
    "ids": [f"2024-03-01 10:{n}:07 ERROR request 0x{DRAW.getrandbits(40):x} timed out" for n in range(9)],
    "names": [
        f"10:{n}:07 sshd: Failed password for {words(n, 1)} from 10.0.0.{n} port {n}" for n in range(9)
    ],
    "chinese": [f"{n}时{n}分 错误：无法连接到数据库服务器，正在重试" for n in range(9)],
    "one line": ["could not connect, " * 20],
}


@pytest.mark.parametrize("gap", ["\n", "\n\n"])
@pytest.mark.parametrize("log", LOGS)
def test_a_log_goes_and_the_prose_around_it_stays(log, gap):
    [row] = judge(NgramCoverage, [gap.join([BEFORE, *LOGS[log], AFTER])])
    assert (row["text"], row["reason"]) == (f"{BEFORE}{gap}{AFTER}", None)
    assert (row["ngram_coverage_lines_removed"], row["line_kinds"]) == (len(LOGS[log]), "p" * (len(gap) + 1))


def test_a_page_that_is_only_a_log_is_dropped():
    assert judge(NgramCoverage, ["\n".join(LOGS["ids"])])[0]["reason"] == "only_repetitive_lines"


def test_a_subheading_that_recurs_between_paragraphs_stays():
    text = "\n".join(f"What we like about model {n}\n{words(n, 30)}" for n in range(20))
    assert judge(NgramCoverage, [text])[0]["text"] == text


@pytest.mark.parametrize(("kind", "name"), [("c", "code"), ("f", "math"), ("t", "tables")])
def test_code_formulas_and_tables_are_spared(kind, name):
    text, kinds = "\n".join([BEFORE, *LOGS["ids"], AFTER * 2]), f"p{kind * 9}p"
    assert judge(NgramCoverage, [text], {"spare": [name]}, line_kinds=kinds)[0]["text"] == text
    assert judge(NgramCoverage, [text], {"spare": []}, line_kinds=kinds)[0]["line_kinds"] == "pp"


def test_a_document_of_code_is_a_counted_skip():
    [row] = judge(NgramCoverage, [text := "\n".join(LOGS["ids"])], domain="code")
    assert (row["text"], row["skipped"], row["ngram_coverage_lines_removed"]) == (text, "domain:code", None)


def plainly(lines):
    """Every line has 30 words or more, and so is a stretch."""
    shares = plain_coverage(lines, n=4, min_occurrences=5)
    return "\n".join(" ".join(line) for line, share in zip(lines, shares, strict=True) if share <= 0.8)


@given(
    st.lists(
        st.lists(st.lists(st.sampled_from("aéж"), min_size=30, max_size=40), min_size=1, max_size=5),
        max_size=3,
    )
)
def test_coverage_equals_the_plain_computation_for_each_document_alone(documents):
    rows = judge(NgramCoverage, ["\n".join(map(" ".join, lines)) for lines in documents])
    assert [row["text"] for row in rows] == [plainly(lines) for lines in documents]
