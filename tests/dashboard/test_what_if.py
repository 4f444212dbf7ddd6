import pytest

from core.user_yaml import parse_override
from tests.dashboard.serving import ask, client_of, curate_varied
from tests.runs import ledger, yield_of


def rerun(answer, out, inputs, **options):
    """With the very line that the page offers."""
    key, value = parse_override(answer["set"].removeprefix("--set "))
    return curate_varied(out, inputs, skip="tokenize", **options, **{key: value})


@pytest.mark.parametrize("threshold", [0.1, 0.27, "null"])
def test_a_what_if_on_the_last_filter_equals_a_rerun(client, varied_inputs, tmp_path, threshold):
    answer = ask(client, "what-if", run="varied", setting="quality.min_score", threshold=threshold)
    outcome = answer["outcome"]
    assert outcome["exact"] and outcome["documents"] != outcome["documents_now"]
    assert outcome["documents"] == rerun(answer, tmp_path, varied_inputs).documents


def test_a_last_stage_of_many_rules_counts_what_its_other_rules_would_still_drop(varied_inputs, tmp_path):
    curate_varied(tmp_path / "run", varied_inputs, only="gopher", skip="tokenize")
    client = client_of(tmp_path / "run")
    for setting, threshold in (
        ("min_words", 22),
        ("min_words", 77),
        ("min_alpha_words", 0.6),
        ("max_words", 110),
    ):
        answer = ask(client, "what-if", run="run", setting=f"gopher.{setting}", threshold=threshold)
        outcome, report = answer["outcome"], rerun(answer, tmp_path / "again", varied_inputs, only="gopher")
        assert outcome["exact"] and outcome["documents"] == report.documents != outcome["documents_now"]


@pytest.mark.parametrize(
    ("setting", "threshold", "exact"),
    [("gopher.min_words", 90, True), ("gopher.min_words", 20, False), ("language.min_score", 0.6, False)],
)
def test_an_earlier_rule_says_when_it_estimates(client, varied_inputs, tmp_path, setting, threshold, exact):
    answer = ask(client, "what-if", run="varied", setting=setting, threshold=threshold)
    outcome, report = answer["outcome"], rerun(answer, tmp_path, varied_inputs)
    assert outcome["exact"] == exact
    assert outcome["stage_kept"] == yield_of(report, setting.split(".")[0]).kept != outcome["stage_kept_now"]
    assert not exact or outcome["documents"] == report.documents


@pytest.mark.parametrize("threshold", [0.2, 0.26])
def test_the_neighbours_are_the_nearest_on_each_side(client, varied, threshold):
    scores = [row["quality_score"] for row in ledger(varied) if row["quality_score"] is not None]
    answer = ask(client, "what-if", run="varied", setting="quality.min_score", threshold=threshold)
    assert answer["failing"][0]["value"] == max(score for score in scores if score < threshold)
    assert answer["passing"][0]["value"] == min(score for score in scores if score >= threshold)
    assert all(page["text"] for page in answer["failing"] + answer["passing"])


def test_every_rules_bars_hold_the_documents_that_the_ledger_puts_there(client, varied):
    rows = ledger(varied)
    for rule in ask(client, "what-if", run="varied")["rules"]:
        answer = ask(client, "what-if", run="varied", setting=rule["setting"])
        assert answer["outcome"]["documents"] == answer["outcome"]["documents_now"]
        values = [
            row[rule["measure"]] for row in rows if not row["reason"] and row[rule["measure"]] is not None
        ]
        if rule["stage"] != "language":  # which spares some
            judged = sum(bar[fate] for bar in answer["bars"] for fate in ("kept", "later", "here", "anyway"))
            assert judged + answer["beyond_bars"] == sum(row[rule["measure"]] is not None for row in rows)
            for bar in answer["bars"][: -1 if rule["highest"] else None]:
                low, high, upward = bar["from"], bar["to"], rule["drops_if"] == "<"
                assert bar["kept"] == sum(low <= v < high if upward else low < v <= high for v in values)


@pytest.mark.parametrize(
    ("setting", "typed", "taken"),
    [
        ("quality.min_score", 0.4567, "0.46"),
        ("quality.min_score", 1e30, "1"),
        ("gopher.min_words", -3.2, "0"),
    ],
)
def test_a_threshold_moves_to_one_that_the_setting_takes(client, setting, typed, taken):
    assert (
        ask(client, "what-if", run="varied", setting=setting, threshold=typed)["set"]
        == f"--set {setting}={taken}"
    )
