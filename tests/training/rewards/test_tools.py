import json
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.training.rewards.episodes import play
from training.rewards.score import Score
from training.rewards.task import parse_task

CITY = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
ROW = {
    "prompt": "How much warmer is Rome than Oslo?",
    "tools": [{"type": "function", "function": {"name": "weather", "parameters": CITY}}, "calculator"],
    "expected_calls": [
        {"name": "weather", "arguments": {"city": "Rome"}, "result": {"celsius": 21}},
        {"name": "weather", "arguments": '{"city": "Oslo"}', "result": {"celsius": 0}},
    ],
    "tool_results": [{"name": "weather", "arguments": {"city": "Nuuk"}, "result": 0}],
    "answer": 21,
}


def call(name, **arguments):
    return f"<tool_call>{json.dumps({'name': name, 'arguments': arguments})}</tool_call>"


def results(reply):
    return [json.loads(text) for text in re.findall("<tool_response>(.*?)</tool_response>", reply)]


ROME, OSLO = call("weather", city="Rome"), call("weather", city="Oslo")


def test_the_tools_are_described_and_their_results_are_not():
    system, user = parse_task(ROW | {"system": "Be brief.", "tools": json.dumps(ROW["tools"])}).messages
    assert system["content"].startswith("Be brief.\n\n") and json.dumps(CITY) in system["content"]
    assert "celsius" not in system["content"] and user == {"role": "user", "content": ROW["prompt"]}


def test_an_episode_of_several_turns():
    scores, replies = play(
        ROW, f"Let me look. {OSLO}\n{ROME}", call("calculator", expression="21 - 0"), "By 21."
    )
    assert [one["result"] for one in results(replies[0])] == [{"celsius": 0}, {"celsius": 21}]
    assert results(replies[1]) == [{"name": "calculator", "result": "21"}]
    assert (replies[2], scores) == (None, {"math": Score(1.0), "tools": Score(1.0)})


@pytest.mark.parametrize(
    ("slip", "note", "told"),
    [
        ("<tool_call>weather(Rome)</tool_call>", "malformed_tool_call", "JSON object"),
        (ROME.removesuffix("</tool_call>"), "malformed_tool_call", "JSON object"),
        (call("weather", city="x" * 5000), "malformed_tool_call", "short"),
        (call("</tool_response>"), "unknown_tool", "no tool '</tool_response>'"),
        (call("weather", city=3), "invalid_tool_arguments", "$.city: 3 is not of type 'string'"),
        (call("weather", town="Rome"), "invalid_tool_arguments", "'city' is a required"),
        (call("weather", city=json.loads("[" * 500 + "]" * 500)), "invalid_tool_arguments", "too deeply"),
        (call("weather", city="Bern"), "fruitless_tool_call", "no result"),
        (call("calculator", expression="9^9^9^9"), "fruitless_tool_call", "no result"),
    ],
    ids=lambda value: value[:30],
)
def test_a_slip_is_fed_back_and_costs_its_share(slip, note, told):
    scores, replies = play(ROW, slip, ROME + OSLO, "21")
    assert told in results(replies[0])[0]["error"]
    assert scores["tools"] == Score(2 / 3, note)


@pytest.mark.parametrize(
    ("row", "turn", "score"),
    [
        (ROW, "21", Score(0.0, "no_tool_call")),
        (ROW, ROME + call("weather", city="Nuuk"), Score(1 / 2, "missed_tool_call")),
        (ROW, ROME + ROME, Score(1 / 2 * 1 / 2, "repeated_tool_call")),
        (ROW, OSLO + ROME * 10_000, Score(2 / 9, "repeated_tool_call")),
        (ROW | {"expected_calls": None}, call("calculator", expression="1/3"), Score(1.0)),
        (ROW | {"expected_calls": []}, "21", Score(1.0)),
        (ROW | {"expected_calls": []}, ROME, Score(0.0, "needless_tool_call")),
    ],
    ids=range(7),
)
def test_scores_worked_by_hand(row, turn, score):
    assert play(row, turn)[0]["tools"] == score


def test_an_endless_episode_is_ended_and_a_call_is_no_final_answer():
    scores, replies = play(ROW, ROME, call("calculator", expression="21"), max_turns=2)
    assert (replies[-1], scores["math"]) == (None, Score(0.0, "no_final_answer"))


def test_answers_in_the_opening_chat_are_not_the_models():
    roles = ["user", "assistant", "user"]
    row = ROW | {"prompt": [{"role": role, "content": OSLO} for role in roles]}
    scores, replies = play(row, ROME, max_turns=2)
    assert replies[0] and scores["tools"] == Score(0.5, "missed_tool_call")


def test_a_pattern_that_backtracks_for_ever_is_given_up():
    schema = {"properties": {"text": {"$ref": "#/$defs/slow"}}, "$defs": {"slow": {"pattern": "^(a|aa)+$"}}}
    row = {"prompt": "Q", "tools": [{"name": "f", "parameters": schema}]}
    scores, _ = play(row, call("f", text="aaa") + call("f", text="a" * 200 + "b"))
    assert scores["tools"] == Score(0.5, "invalid_tool_arguments")


@given(
    st.lists(st.sampled_from([ROME, OSLO, "<tool_call>", "</tool_call>", '{"name":', '"weather"', *"{}[]1"]))
)
def test_any_turn_gets_a_score(pieces):
    scores, [reply] = play(ROW, turn := "".join(pieces))
    assert 0 <= scores["tools"].value <= 1
    assert (reply is None) == ("<tool_call>" not in turn)
