"""The tools that a row offers, their answers to a model's calls, and the score of those calls."""

import json
from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import orjson
import pydantic

from core.user_files.bad_rows import BadRow
from training.data.conversations import fields_of, text_of, without_thinking
from training.rewards.arithmetic import value_of
from training.rewards.score import Score
from training.rewards.tool_schemas import checked_schema, fault_of

CALLS_A_TURN = 8
MAX_CALL_CHARACTERS = 4000
_OPEN, _CLOSE = "<tool_call>", "</tool_call>"
_FORMAT = f'{_OPEN}{{"name": ..., "arguments": {{...}}}}{_CLOSE}'


class Tool(pydantic.BaseModel, frozen=True, extra="forbid"):
    name: str
    description: str
    parameters: dict[str, Any]


class Call(pydantic.BaseModel, frozen=True, extra="forbid"):
    name: str
    arguments: dict[str, Any]
    result: Any = None

    def repeats(self, other: "Call") -> bool:
        return (self.name, self.arguments) == (other.name, other.arguments)


CALCULATOR = Tool(
    name="calculator",
    description="Works out an expression such as (2 + 3) * 4^2.",
    parameters={
        "type": "object",
        "properties": {"expression": {"type": "string"}},
        "required": ["expression"],
    },
)


class _Fault(NamedTuple):
    note: str
    told: str  # to the model


class Toolbox(pydantic.BaseModel, frozen=True, extra="forbid"):
    tools: list[Tool]
    expected: list[Call] | None = None  # with None any call is right, and with [] no call is
    others: list[Call] = []  # that have a result, but need not be made

    @classmethod
    def of(cls, fields: dict[str, Any]) -> Self | None:
        tools = [_tool(tool) for tool in _listed(fields, "tools")]
        if len({tool.name for tool in tools}) < len(tools):
            raise BadRow("two of its `tools` have the same name")
        expected, others = (
            [_call(call, f"a call in `{name}`") for call in _listed(fields, name)]
            for name in ("expected_calls", "tool_results")
        )
        box = cls(tools=tools, expected=expected if "expected_calls" in fields else None, others=others)
        for call in (*expected, *others):
            if fault := box._fault_of(call):
                raise BadRow(f"a call that it lists does not fit its `tools`: {fault.told[:200]}")
        return box if tools else None

    @property
    def instructions(self) -> str:
        listed = "\n".join(json.dumps(tool.model_dump(), ensure_ascii=False) for tool in self.tools)
        return (
            f"You can use these tools:\n{listed}\n\nTo call one, write {_FORMAT} and end your turn. "
            "Its result comes in <tool_response> tags. Give your final answer in a turn with no call."
        )

    def reply(self, turn: str) -> str | None:
        """None if the turn makes no call."""
        told = [
            {"error": outcome.told[:300]}
            if isinstance(outcome, _Fault)
            else {"name": outcome.name, "result": outcome.result}
            for outcome in self._outcomes(turn)
        ]
        # An error repeats the model's text, which must not close the tag.
        texts = [json.dumps(one, ensure_ascii=False).replace("<", "\\u003c") for one in told]
        return "\n".join(f"<tool_response>{text}</tool_response>" for text in texts) or None

    def score(self, turns: Sequence[str]) -> Score:
        """The share of expected calls that were made, times the share of calls that got a new result."""
        outcomes = [outcome for turn in turns for outcome in self._outcomes(turn)]
        if self.expected == []:
            return Score(0.0, "needless_tool_call") if outcomes else Score(1.0)
        if not outcomes:
            return Score(0.0, "no_tool_call")
        good: list[Call] = []
        notes = []
        for outcome in outcomes:
            if isinstance(outcome, _Fault):
                notes.append(outcome.note)
            elif sum(map(outcome.repeats, good)) >= max(1, sum(map(outcome.repeats, self.expected or []))):
                notes.append("repeated_tool_call")
            else:
                good.append(outcome)
        made = 1.0
        if self.expected:
            made = sum(any(map(call.repeats, self.expected)) for call in good) / len(self.expected)
        note = notes[0] if notes else "missed_tool_call" if made < 1 else None
        return Score(made * len(good) / len(outcomes), note)

    def _outcomes(self, turn: str) -> list[Call | _Fault]:
        written = without_thinking(turn).split(_OPEN)[1:]
        excess = _Fault("too_many_tool_calls", f"at most {CALLS_A_TURN} calls of a turn are run")
        return [*map(self._outcome, written[:CALLS_A_TURN]), *[excess] * (len(written) > CALLS_A_TURN)]

    def _outcome(self, written: str) -> Call | _Fault:
        text, closed, _ = written[:MAX_CALL_CHARACTERS].partition(_CLOSE)
        try:
            call = _call(orjson.loads(text if closed else ""), "it")
        except (orjson.JSONDecodeError, BadRow):
            return _Fault("malformed_tool_call", "a call is one short JSON object: a name and arguments")
        if fault := self._fault_of(call):
            return fault
        if call.name == CALCULATOR.name and CALCULATOR in self.tools:
            value = value_of(call.arguments["expression"])
            result = None if value is None else str(int(value)) if value == int(value) else f"{value:.12g}"
        else:
            known = [other for other in (*(self.expected or []), *self.others) if other.name == call.name]
            same = [other.result for other in known if other.repeats(call)]
            free = self.expected is None and not known  # the row says nothing of this tool's calls
            result = next((one for one in same if one is not None), "ok" if same or free else None)
        if result is None:
            return _Fault("fruitless_tool_call", f"{call.name} has no result for these arguments")
        return call.model_copy(update={"result": result})

    def _fault_of(self, call: Call) -> _Fault | None:
        if not (tool := next((tool for tool in self.tools if tool.name == call.name), None)):
            return _Fault("unknown_tool", f"there is no tool {call.name[:40]!r}")
        fault = fault_of(call.arguments, tool.parameters)
        return _Fault("invalid_tool_arguments", fault) if fault else None


def without_calls(turn: str) -> str:
    before, *calls = turn.split(_OPEN)
    return before + "".join(call.partition(_CLOSE)[2] for call in calls)


def _listed(fields: dict[str, Any], name: str) -> list[Any]:
    if not isinstance(value := _unpacked(fields.get(name) or []), list):
        raise BadRow(f"`{name}` is not a list")
    return value


def _unpacked(value: Any) -> Any:
    """Tables, and OpenAI's calls, hold JSON as text."""
    try:
        return orjson.loads(value) if isinstance(value, str) else value
    except orjson.JSONDecodeError:
        return value


def _named(value: Any, what: str) -> dict[str, Any]:
    fields = fields_of(value, what)
    fields |= fields_of(fields.get("function", {}), what)  # OpenAI's wrapper
    if not isinstance(fields.get("name"), str) or not fields["name"]:
        raise BadRow(f"{what} has no `name`")
    return fields


def _tool(value: Any) -> Tool:
    if value == CALCULATOR.name:
        return CALCULATOR
    fields = _named(value, 'a tool other than "calculator"')
    schema = checked_schema(
        _unpacked(fields.get("parameters", fields.get("input_schema", {}))), fields["name"]
    )
    description = text_of(fields.get("description", ""), "description")
    return Tool(name=fields["name"], description=description, parameters=schema)


def _call(value: Any, what: str) -> Call:
    fields = _named(value, what)
    if not isinstance(arguments := _unpacked(fields.get("arguments", {})), dict):
        raise BadRow(f"the `arguments` of {what} are not a JSON object")
    return Call(name=fields["name"], arguments=arguments, result=fields.get("result"))
