import codecs
import json
import pickle
import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from core.errors import UsageError
from core.user_files.bad_rows import BadRow
from tests.support import shared
from training.rewards.checks import Checks
from training.rewards.settings import CheckSettings
from training.rewards.task import Task, parse_task, read_tasks

Q, A = {"role": "user", "content": "Q"}, {"role": "assistant", "content": "A"}
DIALOGUE = "\n\nHuman: Q\n\nAssistant: A\n\nHuman: Q\n\nAssistant:"
EVERYTHING = {
    "prompt": "Q",
    "final_answer": 4,
    "test_list": ["assert f() == 4"],
    "tools": ["calculator", {"name": "f", "parameters": {"type": "object"}}],
    "expected_calls": [{"name": "f", "arguments": {"x": 1.5}, "result": [4]}],
    "rubric": ["Short", "Polite"],
}


@pytest.mark.parametrize(
    ("row", "messages"),
    [
        ({"Prompt": "Q", "tools": None}, [Q]),
        ({"problem": "Q"}, [Q]),
        ({"system": "S", "instruction": "Q", "output": "A"}, [{"role": "system", "content": "S"}, Q]),
        ({"messages": [Q, A, Q, A]}, [Q, A, Q]),
        ({"prompt": [Q], "chosen": "same", "rejected": "same"}, [Q]),
        ({"prompt": "Q", "ranked": ["A", "B"]}, [Q]),
        ({"chosen": [Q, A], "rejected": [Q, A]}, [Q]),
        ({"prompt": [Q], "chosen": [A], "rejected": [A]}, [Q]),
        ({"chosen": DIALOGUE, "rejected": f"{DIALOGUE} No."}, [Q, A, Q]),
    ],
)
def test_the_prompt_of_each_layout(row, messages):
    task = parse_task(row)
    assert (task.messages, task.question, task.kinds) == (messages, "Q", ())


@pytest.mark.parametrize(
    ("fields", "answer"),
    [
        ({"answer": "2 + 2 = 4\n#### 1,004\n"}, "1,004"),
        ({"answer": 0}, "0"),
        ({"answer": 2.5}, "2.5"),
        ({"answer": r"\frac{\pi}{2}"}, r"\frac{\pi}{2}"),
        ({"solution": r"So $\boxed{\frac{1}{2}}$."}, r"\frac{1}{2}"),
        ({"answer": "Evelyn", "solution": r"\boxed{\text{Evelyn}}"}, r"\text{Evelyn}"),
        ({"final_answer": "Paris"}, "Paris"),
        ({"answer": "Paris"}, None),
        ({"answer": "In 1969."}, None),
        ({"answer": "It opened in 1889."}, None),
        ({"answer": "#### 1. Boil water\nThen wait.\n#### 2. Add tea"}, None),
        ({"answer": True}, None),
        ({"answer": "x = 1", "test": "assert x == 1"}, None),
    ],
)
def test_a_written_reply_is_not_a_final_answer(fields, answer):
    assert parse_task({"question": "Q", **fields}).answer == answer


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"prompt": None, "text": "A page."}, "needs a `prompt`.*but has 'text'"),
        ({"prompt": " "}, "no user text"),
        ({"final_answer": [1]}, "`final_answer` is not a number"),
        ({"test": "assert f("}, "not Python"),
        ({"test": "def check(f):\n    assert f()"}, "needs an `entry_point`"),
        ({"test": "print(f())"}, "run no `assert`"),
        ({"test": "import unittest\nassert f()"}, "import unittest"),
        ({"test": "import os, numpy.linalg\nassert f()"}, "import numpy"),
        ({"test": "'Tests.'\ndef check(f):\n    assert f()"}, "run no"),
        ({"test": "print()\nclass TestF:\n    def test_f(self):\n        assert f()"}, "run no"),
        ({"test": "async def test_f():\n    assert f()"}, "run no"),
        ({"tools": ["abacus"]}, 'other than "calculator"'),
        ({"tools": ["calculator", "calculator"]}, "the same name"),
        ({"tools": [{"name": "f", "parameters": {"type": "dict"}}]}, "not a JSON schema"),
        ({"tools": [{"name": "f", "parameters": {"city": {"type": "str"}}}]}, "no `type`"),
        ({"tools": [{"name": "f", "parameters": {"$ref": "other.json"}}]}, "not a part of them"),
        ({"tools": ["calculator"], "expected_calls": [{"name": "f"}]}, "no tool 'f'"),
        ({"rubric": "x" * 20_001}, "more than 20,000"),
    ],
)
def test_a_bad_row_says_why(fields, cause):
    with pytest.raises(BadRow, match=cause):
        parse_task({"prompt": "Q", **fields})


def test_a_bad_row_costs_no_neighbour(tmp_path):
    lines = [json.dumps(EVERYTHING), "{", "", json.dumps({"question": "Q"})]
    (tmp_path / "rows.jsonl").write_bytes(codecs.BOM_UTF8 + "\r\n".join(lines).encode())
    found = [(number, type(task)) for number, task in read_tasks(tmp_path / "rows.jsonl")]
    assert found == [(1, Task), (2, BadRow), (4, Task)]


_KEYS = st.sampled_from(["name", "type", "function", "parameters", "arguments", "role", "content", "$ref"])
_JSON = st.recursive(
    st.none() | st.booleans() | st.integers(0, 1) | st.sampled_from(["", "f", "#", "user", "object", "[1]"]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(_KEYS, inner, max_size=3),
)


@settings(max_examples=200)
@given(st.sampled_from([*EVERYTHING, "chosen", "system", "entry_point", "tool_results"]), _JSON)
def test_any_change_to_a_row_gives_a_task_that_can_be_stored_or_a_bad_row(name, value):
    try:
        task = parse_task(EVERYTHING | {name: value})
    except BadRow:
        return
    assert Task.model_validate_json(task.model_dump_json()) == task
    assert task.messages[-1]["role"] == "user"


@pytest.mark.parametrize(
    ("name", "rows"), [("oasst1_en_validation_pairs", 1022), ("hh_harmless_base_test", 2312)]
)
def test_every_prompt_of_a_published_preference_file(name, rows):
    tasks = [task for _, task in read_tasks(shared(f"data/text/{name}.jsonl.gz"))]
    assert [(task.messages[-1]["role"], task.kinds) for task in tasks] == [("user", ())] * rows


def test_weights_and_the_default_rubric_choose_the_checks():
    checks = pickle.loads(pickle.dumps(Checks(CheckSettings(code_weight=0, rubric="Kind"))))
    assert parse_task(EVERYTHING).kinds == ("math", "code", "tools", "rubric")
    assert checks.kinds_of(parse_task(EVERYTHING)) == ("math", "tools", "rubric")
    assert checks.kinds_of(parse_task({"prompt": "Q"})) == ("rubric",)
    with pytest.raises(UsageError, match="--judge"):
        checks.require(iter(["math", "rubric"]))


def test_the_checks_load_without_torch():
    modules = "training.rewards.checks, crawlmill.commands.models.judge_option"
    script = f"import sys, {modules}; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 0
