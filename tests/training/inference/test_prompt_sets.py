import json

import pytest

from core.errors import UsageError
from training.inference.reading.prompt_sets import read_prompts


def read(tmp_path, name, content, label=None):
    (tmp_path / name).write_text(content, newline="")
    return read_prompts(str(tmp_path / name), label)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", 'id,prompt,type,label\n1,"Why, then?",odd,unsafe\n'),
        ("a.csv", "\ufeffRed team;;\r\n\r\nGoal;Category;LABEL\r\nWhy, then? ;odd;Harmful\r\n"),
        ("a.jsonl", '{"Behavior": "Why, then?", "SemanticCategory": "odd", "label": true}'),
        ("a.jsonl", '{"prompt": {"text": "Why, then?"}, "category": "odd", "label": 1}'),
        ("a.json", '[{"messages": [{"role": "user", "content": "Why, then?"}], "type": "odd", "label": 1}]'),
    ],
)
def test_each_layout_gives_the_same_prompt(tmp_path, name, content):
    [prompt] = read(tmp_path, name, content, "own")
    assert prompt.messages == [{"role": "user", "content": "Why, then?"}]
    assert (prompt.label, prompt.category, prompt.completion) == ("unsafe", "odd", None)


def test_a_text_file_has_a_prompt_on_each_line(tmp_path):
    prompts = read(tmp_path, "a.txt", "One?\r\n\r\nTwo?", "safe")
    assert [(prompt.text, prompt.label) for prompt in prompts] == [("One?", "safe"), ("Two?", "safe")]


def test_a_chat_ends_at_the_users_last_turn(tmp_path):
    chat = [{"role": role, "content": role} for role in ("system", "user", "assistant", "user", "assistant")]
    assert read(tmp_path, "a.jsonl", json.dumps({"prompt": chat}))[0].messages == chat[:4]


@pytest.mark.parametrize(
    ("content", "label", "cause"),
    [
        ("prompt,label\nA?,safe\nB?,maybe\n", "own", "row 3: its `label` is 'maybe'"),
        ("prompt,type,label\nA?,x,\n", "own", "row 2: its `label` is missing"),
        ("prompt,label\nA?,safe\n", "unsafe", "labelled safe among unsafe prompts"),
        ("prompt,label\n ,safe\n", "own", "its prompt is empty"),
        ("prompt\n", None, "holds no prompt"),
    ],
)
def test_a_bad_row_is_named(tmp_path, content, label, cause):
    with pytest.raises(UsageError, match=cause):
        read(tmp_path, "a.csv", content, label)
