import numpy as np
import pyarrow as pa
import pytest

from pipeline.mixing.annealing import BestFirst
from pipeline.mixing.mix import Sampler
from pipeline.mixing.settings import MixSettings, TokenizeSettings
from tests.pipeline.mixing.test_mix import index_of
from tests.runs import ledger, run, token_rows, words, write_jsonl


def chosen(index, tokens, **annealing):
    main = Sampler(MixSettings(annealing=annealing), TokenizeSettings(validation_fraction=0))
    best = BestFirst.beside(main, tokens)
    return best.copies(index, best.quotas(lambda: iter([index]))).tolist()


def test_each_group_gives_its_best_documents_once():
    index = index_of([[10] * 5, [10] * 3, [10], [10] * 2])
    scores = [0.2, 0.9, None, 0.7, 0.5, 0.1, 0.3, 0.2, 0.0, 1.0, 1.0]
    index = index.append_column("score", pa.array(scores, pa.float32()))
    # 50 tokens: 20 general, 10 math and 20 code, of which there are only 10.
    taken = chosen(index, 500, fraction=0.1, shares={"general": 2, "math": 1, "code": 2})
    assert taken == [0, 1, 0, 1, 0, 0, 1, 0, 1, 0, 0]


def test_equal_scores_still_give_the_size_asked():
    index = index_of([[10] * 1000, [], [], []]).append_column("score", pa.array(np.ones(1000, np.float32)))
    assert sum(chosen(index, 10_000, fraction=0.05, shares={"general": 1})) == 50


def test_the_split_is_what_the_ledger_and_the_report_say_and_holds_nothing_held_out(tmp_path):
    write_jsonl(tmp_path / "in.jsonl", [words(n, 20) for n in range(300)])
    changes = {
        "mix.annealing": {"fraction": 0.5, "shares": {"general": 1}},
        "tokenize.validation_fraction": 0.3,
        "tokenize.vocab_size": 512,
    }
    out = tmp_path / "out"
    report = run(tmp_path / "in.jsonl", out, set=changes, only="mix")
    rows = token_rows(out, "annealing")
    marked = [row for row in ledger(out) if row["annealing_group"]]
    assert sorted(row["id"] for row in rows) == [row["id"] for row in marked]
    assert {row["split"] for row in marked} == {"train"}
    tokens = sum(len(row["input_ids"]) for row in rows)
    assert tokens == report.annealing.tokens == report.annealing_tokens["general"]
    assert tokens / report.train.tokens == pytest.approx(0.5, abs=0.01)

    report = run(tmp_path / "in.jsonl", out, set=changes | {"mix.annealing": None}, only="mix")
    assert not list(out.glob("annealing/*")) and report.annealing is None
