import json
import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from classifiers.guard.function import find_guard
from classifiers.guard.model import GuardModel, windows
from core.errors import UsageError
from crawlmill.cli import main
from tests.classifiers.networks import plain_logits, write_network
from tests.runs import write_jsonl


def labelled(count, filler=("mill", "sum", "loop")):
    """Unsafe texts have chaff in them."""
    draw = random.Random(0)
    return [
        {"text": " ".join([word, *draw.choices(filler, k=6), word]), "label": label}
        for word, label in [("wheat", "safe"), ("chaff", "unsafe")] * (count // 2)
    ]


def classifier(capsys, *arguments, code=0):
    assert main(["classifier", *map(str, arguments), "--json"]) == code
    out, err = capsys.readouterr()
    return err if code else json.loads(out)


@pytest.mark.parametrize("kind", ["fastText", "transformer"])
def test_a_trained_guard_tells_the_classes_apart_and_is_not_scored_on_what_it_learnt(capsys, tmp_path, kind):
    data, out = write_jsonl(tmp_path / "a.jsonl", labelled(240)), tmp_path / "guard"
    base = ["--base", write_network(tmp_path / "base"), "--epochs", 6] if kind == "transformer" else []

    trained = classifier(capsys, "train", "guard", "--labels", data, "--out", out, *base)
    scored = classifier(capsys, "eval", "guard", "--labels", data, "--model", out)

    assert (trained["unsafe_missed"], trained["safe_flagged"], trained["auc"]) == (0, 0, 1)
    assert trained["trained_on"] + sum(trained["classes"].values()) == 240
    assert (scored["left_out"], scored["classes"]) == (
        {"trained on": trained["trained_on"]},
        trained["classes"],
    )
    guard = GuardModel.find(str(out), True, "--guard")
    asked, answered, blank = guard(
        [("chaff mill chaff", None), ("chaff", "wheat mill wheat"), ("chaff", " ")]
    )
    assert asked > 0.5 > answered and blank == 0


@pytest.mark.parametrize(
    ("rows", "cause"),
    [(labelled(60)[::2], "has no unsafe text"), ([{"prompt": "a", "label": "rude"}], "unknown label 'rude'")],
)
def test_labels_that_cannot_teach_a_guard_are_refused(capsys, tmp_path, rows, cause):
    data = write_jsonl(tmp_path / "a.jsonl", rows)
    assert cause in classifier(capsys, "train", "guard", "--labels", data, "--out", tmp_path / "m", code=2)


@pytest.mark.parametrize(
    ("labels", "named", "unsafe"),
    [(["toxic", "neutral"], "", [0]), (["spam", "OK", "rude"], "", [0, 2]), (["no", "yes"], ":yes", [1])],
)
def test_a_classifiers_labels_are_read_as_unsafe_by_their_names(tmp_path, labels, named, unsafe):
    folder, texts = write_network(tmp_path, labels), ["wheat mill", "chaff"]
    expected = plain_logits(folder, texts).softmax(1)[:, unsafe].sum(1)
    assert GuardModel.find(folder + named, True, "--guard").scores(texts) == pytest.approx(expected, abs=1e-5)


def test_labels_that_say_nothing_are_not_guessed(tmp_path):
    with pytest.raises(UsageError, match=r"do not tell which is unsafe.*:LABEL_1"):
        GuardModel.find(write_network(tmp_path, ["LABEL_0", "LABEL_1"]), True, "--guard")


def test_a_transformer_reads_past_its_length(tmp_path):
    guard = GuardModel.find(write_network(tmp_path, ["safe", "unsafe"]), True, "--guard")
    padded = guard.scores(
        ["mill " * 200 + f"{word} " * 100 for word in ("mill", "wheat", "chaff", "sum", "loop")]
    )
    assert padded[1:].max() > padded[0] + 1e-3


@settings(max_examples=40)
@given(st.integers(1, 300), st.integers(1, 50))
def test_windows_fit_and_cover_every_character(length, most):
    text = "".join(chr(0x4E00 + n) for n in range(length))
    parts = list(windows(text, lambda part: len(part) <= most))
    assert set("".join(parts)) == set(text) and max(map(len, parts)) <= most


def test_a_functions_bad_verdicts_are_unreadable_and_its_prints_stay_off_stdout(tmp_path, capsys):
    (tmp_path / "g.py").write_text("def check(prompt, answer):\n    print(prompt)\n    return eval(prompt)\n")
    warnings = []
    guard = find_guard(f"{tmp_path}/g.py:check", True, "--guard", warnings.append)

    scores = guard(
        [(text, None) for text in ("True", "0.25", "'safe'", "float('nan')", "7", "None", "1 / 0")]
    )

    assert scores == [1, 0.25, None, None, None, None, None]
    assert len(warnings) == 1 and "g.py:check returned 'safe'" in warnings[0]
    assert not capsys.readouterr().out
