from fractions import Fraction

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.training.rewards.episodes import play, shared_rows
from training.rewards.arithmetic import value_of
from training.rewards.final_answers import score_answer
from training.rewards.score import Score


@pytest.mark.parametrize(
    ("expected", "reply"),
    [
        ("18", "The answer is 18.\nI hope this answer is helpful!"),
        ("18", "9 * 2 = 18\n#### 18\nThat took 3 steps."),
        ("1000", "#### 1,000"),
        ("1,000", r"So \boxed{1{,}000} in all, over 2 days"),
        ("18", "The answer is **$18.00**. It took 3 days."),
        ("18", "Final answer: 18 eggs a day"),
        ("18", "The answer is 9 * 2 = 18."),
        ("18", "The answer is:\n\n18"),
        ("18", "The answer is found so:\n9 eggs at $2 make $18."),
        ("18", "#### Step 1\nShe has 9.\n#### Step 2\nShe makes 18."),
        ("18", "#### 1. Count\nShe has 9.\n#### 2. Double\nShe makes 18."),
        ("18", r"<think>\boxed{17}</think>She makes 18."),
        ("18", r"\boxed{17} No, wait: \boxed{\$18 \text{ a day}}"),
        ("5", "It is 12-5"),
        ("-5", "It falls to -5."),
        ("-5", "#### -$5"),
        ("0.5", "Half of it, or 1/2."),
        ("1/2", r"\boxed{\dfrac12}"),
        (r"\frac{1}{3}", "about 0.333333"),
        ("2.5", r"\boxed{2\frac{1}{2}}"),
        ("2.5", "#### 2 1/2"),
        ("25", "It is 25%."),
        ("0.25", r"\boxed{25\%}"),
        (r"25\%", "#### 0.25"),
        ("1024", r"\boxed{2^{10}}"),
        ("14", r"\boxed{2 + 3 \times 4}"),
        (r"2\sqrt{2}", r"\boxed{\sqrt{8}}"),
        (r"\frac{\sqrt{2}}{2}", r"\boxed{\frac{1}{\sqrt{2}}}"),
        (r"\frac{\pi}{2}", r"\boxed{0.5\pi}"),
        (r"90^\circ", r"\boxed{x = 90}"),
        (r"5 \text{ cm}", "#### 5"),
        (r"\left( 3, \frac{\pi}{2} \right)", r"\boxed{(3,\dfrac{\pi}{2})}"),
        (r"\text{Evelyn}", "The answer is Evelyn."),
    ],
)
def test_right_answers(expected, reply):
    assert score_answer(expected, reply) == Score(1.0)


@pytest.mark.parametrize(
    ("expected", "reply"),
    [
        ("18", "She has 18, and then\n#### 17"),
        ("18", "#### 180"),
        ("18", "#### -18"),
        ("18", "#### 18.01"),
        ("18", "The answer is 17 or 18."),
        ("18", "The answer is 17. She had 18."),
        ("18", "The answer is not 18."),
        ("18", r"\boxed{18x}"),
        ("18", "#### 18 million"),
        ("18", r"\boxed{\sqrt{18}}"),
        ("18", r"\boxed{\log 18}"),
        ("12", "#### 1,2"),
        ("0", "#### 0.000001"),
        ("25%", "#### 0.25%"),
        (str(10**30), f"#### {10**30 + 1}"),
        ("x + 1", r"\boxed{x + 2}"),
        ("2x", r"\boxed{2}"),
    ],
)
def test_wrong_answers(expected, reply):
    assert score_answer(expected, reply) == Score(0.0)


@pytest.mark.parametrize("reply", ["", "I do not know.", r"\boxed{"])
def test_a_reply_without_an_answer_is_counted(reply):
    assert score_answer("18", reply) == Score(0.0, "no_final_answer")


@pytest.mark.parametrize(
    "answer",
    [
        *["9^9^9^9", "9**9**9**9", "9^{9^{9^{9}}}", "0.5^-9^9^9", "1e999999999", "9999999!", "1/0", "0^0"],
        *[r"\sqrt{-9}", "9" * 5000, "(" * 95 + "1" + ")" * 95, "-" * 199 + "9", "__import__('os')", "..."],
    ],
    ids=lambda answer: answer[:20],
)
def test_an_answer_too_large_or_odd_to_work_out_is_wrong(answer):
    """Row 19 of the known faults: with whole numbers, the first would never end."""
    for reply in (answer, f"#### {answer}", rf"\boxed{{{answer}}}"):
        assert score_answer("9", reply).value == 0


@given(st.integers(-(10**12), 10**12), st.integers(1, 10**6), st.integers(0, 5))
def test_arithmetic_agrees_with_fractions(top, bottom, power):
    exact = Fraction(top, bottom) ** power - 3 if top or power else None
    value = value_of(rf"\left(\frac{{{top:,}}}{{{bottom}}}\right)^{{{power}}} - 3")
    assert value is None if exact is None else abs(Fraction(value) - exact) < Fraction(1, 10**100)


@given(st.lists(st.sampled_from([*"09.,^*/%(){}-e $", r"\frac", r"\sqrt", r"\pi", r"\boxed{", "####", "٣"])))
def test_any_reply_gets_a_score(pieces):
    assert score_answer("9", "".join(pieces)).value in (0, 1)


def test_gsm8k_solutions_pass_their_own_question_and_not_the_next():
    rows = shared_rows("gsm8k_test")
    finals = [int(row["answer"].rpartition("####")[2].replace(",", "")) for row in rows]
    for number, row in enumerate(rows):
        assert play(row, row["answer"])[0] == {"math": Score(1.0)}
        by_chance = finals[number - 1] == finals[number]
        assert play(row, rows[number - 1]["answer"])[0] == {"math": Score(by_chance)}
