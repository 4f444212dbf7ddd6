import pytest

from pipeline.filters.domain import Domain
from tests.classifiers.samples import CODE, ENGLISH, GENERAL, MATH
from tests.support import batch_of, run_stage


def domains(texts, **columns):
    return run_stage(Domain, batch_of(texts, **columns)).columns["domain"].to_pylist()


@pytest.mark.parametrize(("domain", "texts"), [("code", CODE), ("math", MATH), ("general", GENERAL)])
def test_unmarked_texts_get_their_domain(domain, texts):
    assert dict(zip(texts, domains(list(texts.values())), strict=True)) == dict.fromkeys(texts, domain)


def test_marks_add_evidence_but_do_not_make_prose_code():
    batch = batch_of([CODE["tutorial"]] * 2, line_kinds=["ppppp", "pcccp"])
    unmarked, marked = run_stage(Domain, batch).columns["domain_code_score"].to_pylist()

    assert marked > unmarked
    assert domains([ENGLISH, GENERAL["sports"]], line_kinds=["c", "cccccc"]) == ["general"] * 2


def test_odd_texts_are_general_and_nothing_is_dropped():
    outcome = run_stage(Domain, batch_of(["", " ", "...", "Hello", "😀 " * 100, "a" * 100_000]))

    assert outcome.columns["domain"].to_pylist() == ["general"] * 6
    assert outcome.reasons.null_count == 6


def test_rows_do_not_depend_on_their_batch():
    texts = [*CODE.values(), *MATH.values()]
    together = run_stage(Domain, batch_of(texts)).columns

    for name, column in together.items():
        assert column.to_pylist() == [
            run_stage(Domain, batch_of([t])).columns[name][0].as_py() for t in texts
        ]
        assert run_stage(Domain, batch_of([])).columns[name].type == column.type


def test_a_language_that_the_model_does_not_cover_is_general_and_counted():
    outcome = run_stage(Domain, batch_of([CODE["C"]] * 2, language=["de", "en"]), languages="en")

    assert outcome.columns["domain"].to_pylist() == ["general", "code"]
    assert outcome.columns["domain_code_score"].null_count == 1
    assert outcome.skipped.to_pylist() == ["language:de", None]
