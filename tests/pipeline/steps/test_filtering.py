"""Corpus-wide stages that stand next to each other share a pass, in any order."""

import random
from itertools import permutations

import pytest

from pipeline.recipes.catalog import STAGES
from tests.corpora import varied_pages
from tests.pipeline.dedup.in_memory import judge
from tests.runs import Recorder, documents, run, words, write_jsonl

NOTICE, QUOTE = words("notice", 14), words("quote", 30)


def kept(tmp_path, stages, texts, **options):
    (tmp_path / "recipe.yaml").write_text(f"stages: [{', '.join(stages)}]")
    source = write_jsonl(tmp_path / "a.jsonl", texts)
    run(source, tmp_path / "out", tmp_path / "recipe.yaml", skip="tokenize", **options)
    return documents(tmp_path / "out")


@pytest.mark.parametrize(
    "order", list(permutations(["line_dedup", "paragraph_dedup", "token_kl"])), ids="-".join
)
def test_neighbours_give_what_one_after_another_would(tmp_path, order):
    junk = "".join(random.Random(0).choices("qxzj7%", k=2000))
    texts = [f"{QUOTE}\n{junk}"]  # the first copy, unless token_kl has dropped it by then
    for n, page in enumerate(varied_pages(200)):
        texts.append("\n".join([NOTICE] * (n % 3 == 0) + [page["text"]] + [QUOTE] * (n % 50 == 5)))
    expected, divergences = texts, {}
    for name in order:
        rows = [row for row in judge(STAGES[name], expected, language=None) if not row["reason"]]
        expected = [row["text"] for row in rows]
        divergences = {row["token_kl_divergence"] for row in rows} if name == "token_kl" else divergences

    recorder = Recorder()
    found = kept(tmp_path, order, texts, executor=recorder)
    assert [row["text"] for row in found] == expected
    assert {row["token_kl_divergence"] for row in found} <= divergences
    copies = order.index("token_kl") < order.index("paragraph_dedup")
    assert (sum(QUOTE in text for text in expected), junk in "".join(expected)) == (copies, False)
    assert [title for title, _ in recorder.tasks].count("filter") == 1


def test_near_copies_leave_one_whole_article_whatever_stands_before_minhash(tmp_path):
    article = "\n".join(words(n, 40) for n in range(9))
    texts = [f"{article}\nPage {n}" for n in range(9)]
    found = kept(tmp_path, ["line_dedup", "paragraph_dedup", "token_kl", "minhash"], texts)
    assert [row["text"] for row in found] == texts[:1]
