import codecs
import gzip
import json
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from core.errors import UsageError
from core.user_files import rows as file_rows
from core.user_files.bad_rows import BadRow
from tests.support import shared
from training.data.conversations import Turn, check_file, parse_row, read_chats


def user(text):
    return {"role": "user", "content": text}


def assistant(text, **more):
    return {"role": "assistant", "content": text, **more}


Q, A, B = Turn("user", "Q"), Turn("assistant", "A", scored=True), Turn("assistant", "B", scored=True)
EARLIER, EARLIER_TURNS = [user("P"), assistant("O")], [Turn("user", "P"), Turn("assistant", "O")]
LINE = json.dumps({"prompt": "Q", "completion": "A"}).encode()


@pytest.mark.parametrize(
    ("row", "expected"),
    [
        ({"messages": [user("Q"), assistant("A"), user("Q"), assistant("B")]}, [Q, A, Q, B]),
        ({"messages": [user([{"type": "text", "text": "Q"}]), assistant("A", tool_calls=None)]}, [Q, A]),
        (
            {"messages": [user("P"), assistant("O", weight=0), user("Q"), assistant("A")]},
            [*EARLIER_TURNS, Q, A],
        ),
        ({"conversations": [{"from": "human", "value": "Q"}, {"from": "GPT", "value": "A"}]}, [Q, A]),
        ({"prompt": "Q", "completion": "A", "messages": None}, [Q, A]),
        ({"prompt": [*EARLIER, user("Q")], "completion": [assistant("A")]}, [*EARLIER_TURNS, Q, A]),
        ({"instruction": "Q", "input": "", "output": "A", "history": [["P", "O"]]}, [*EARLIER_TURNS, Q, A]),
        ({"instruction": "Q", "input": "R", "output": "A"}, [Turn("user", "Q\n\nR"), A]),
        ({"Question": "Q", "ANSWER ": 0}, [Q, Turn("assistant", "0", scored=True)]),
        ({"system": "S", "prompt": "Q", "response": "A"}, [Turn("system", "S"), Q, A]),
    ],
)
def test_chat_layouts(row, expected):
    assert parse_row("sft", row) == [expected]


WHOLE = {"chosen": [*EARLIER, user("Q"), assistant("A")], "rejected": [*EARLIER, user("Q"), assistant("B")]}
DIALOGUE = "\n\nHuman: P\n\nAssistant: O\n\nHuman: Q\n\nAssistant:"


@pytest.mark.parametrize(
    "row",
    [
        {"prompt": [*EARLIER, user("Q")], "chosen": "A", "rejected": "B"},
        {"prompt": [*EARLIER, user("Q")], "chosen": [assistant("A")], "rejected": [assistant("B")]},
        {"conversations": [*EARLIER, user("Q")], "chosen": assistant("A"), "rejected": assistant("B")},
        {"prompt": "Q", "history": [["P", "O"]], "chosen": "A", "rejected": "B"},
        WHOLE,
        WHOLE | {"prompt": "P", "messages": WHOLE["chosen"]},
        WHOLE | {"prompt": [*EARLIER, user("Q")]},
        {"prompt": EARLIER, "chosen": WHOLE["chosen"][2:], "rejected": WHOLE["rejected"][2:]},
        {"chosen": f"{DIALOGUE} A", "rejected": f"{DIALOGUE} B"},
        {"prompt": DIALOGUE, "chosen": "A", "rejected": "B"},
    ],
)
def test_pair_layouts(row):
    assert parse_row("dpo", row) == [[*EARLIER_TURNS, Q, A], [*EARLIER_TURNS, Q, replace(B, rank=1)]]


def test_a_dialogues_answer_may_name_the_assistant():
    chosen, _ = parse_row("dpo", {"chosen": f"{DIALOGUE} A\n\nAssistant: more", "rejected": f"{DIALOGUE} B"})

    assert chosen[-2:] == [Q, Turn("assistant", "A\n\nAssistant: more", scored=True)]


@pytest.mark.parametrize(
    ("kind", "row", "cause"),
    [
        ("sft", "text", "not a JSON object"),
        ("sft", {"text\x1b[2J": "Q"}, r"but has 'text\\x1b\[2j'"),
        ("sft", {"prompt": "Q", "Prompt": "R", "completion": "A"}, "differ only in case"),
        ("sft", {"prompt": "Q", "chosen": "A", "rejected": "B"}, "train dpo"),
        ("sft", {"messages": "Q"}, "not a list of turns"),
        ("sft", {"messages": []}, "no assistant text"),
        ("sft", {"messages": [user("Q"), assistant(" \n")]}, "no assistant text"),
        ("sft", {"messages": [assistant("A")]}, "no user text"),
        ("sft", {"messages": [user("Q"), assistant(None)]}, "turn 2 of `messages` needs"),
        ("sft", {"messages": [{"role": "narrator", "content": "Q"}]}, "role 'narrator'"),
        ("sft", {"messages": [user([{"type": "image"}]), assistant("A")]}, "other than text"),
        ("sft", {"messages": [user("Q"), assistant("A", tool_calls=[{}])]}, "calls a tool"),
        ("dpo", {"prompt": "Q", "chosen": "A"}, "needs `chosen` and `rejected`"),
        ("dpo", {"chosen": "A", "rejected": "B"}, "needs a `prompt`"),
        ("dpo", {"prompt": "Q", "chosen": "A", "rejected": ""}, "`rejected` does not end in an answer"),
        ("dpo", {"prompt": "Q", "chosen": "A", "rejected": "A "}, "the same"),
        ("dpo", WHOLE | {"rejected": [user("Q"), assistant("B")]}, "differ before"),
        ("dpo", {"chosen": f"{DIALOGUE} A", "rejected": f"{DIALOGUE} B{DIALOGUE} C"}, "differ before"),
    ],
)
def test_a_bad_row_names_its_cause(kind, row, cause):
    with pytest.raises(BadRow, match=cause):
        parse_row(kind, row)


NAMES = [
    "messages",
    "prompt",
    "instruction",
    "completion",
    "chosen",
    "rejected",
    "system",
    "history",
    "input",
]
leaves = st.sampled_from(
    [None, 0, 1.5, True, "", "A", "B", DIALOGUE, f"{DIALOGUE} A", user("Q"), assistant("A")]
)
values = leaves | st.lists(leaves | st.lists(leaves, max_size=2), max_size=3)


@settings(max_examples=300)
@given(st.sampled_from(["sft", "dpo"]), st.data())
def test_any_change_to_a_row_gives_sound_chats_or_a_bad_row(kind, data):
    sound = {"prompt": "Q", "completion": "A", "chosen": "A", "rejected": "B"}
    try:
        chats = parse_row(
            kind, sound | data.draw(st.dictionaries(st.sampled_from(NAMES), values, max_size=3))
        )
    except BadRow:
        return
    assert len(chats) == (1 if kind == "sft" else 2)
    for chat in chats:
        assert any(turn.role == "user" for turn in chat)
        assert {turn.role for turn in chat if turn.scored} == {"assistant"}


@pytest.mark.parametrize(
    ("content", "numbers"),
    [
        (codecs.BOM_UTF8 + LINE + b"\r\n \r\n" + LINE, [1, 3]),
        (gzip.compress(LINE + b"\n" + LINE + b"\n"), [1, 2]),
        (codecs.BOM_UTF8 + b"\n[\n" + LINE + b",\n" + LINE + b"]\n", [1, 2]),
    ],
)
def test_files_as_people_save_them(content, numbers, tmp_path):
    (tmp_path / "data").write_bytes(content)

    assert list(read_chats("sft", tmp_path / "data")) == [(number, [[Q, A]]) for number in numbers]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (None, "cannot be read"),
        (b"\n", "no rows"),
        (gzip.compress(LINE)[:-9], "cut short"),
        (b"PK\x03\x04", "workbook"),
        (b"PAR1\x15", "Save it as JSONL"),
        (b"[" + LINE, "cut short"),
        (b'{"a":' * 100_000, "no usable row"),
    ],
    ids=range(7),
)
def test_an_unreadable_file_is_refused_by_name(content, cause, tmp_path):
    if content is not None:
        (tmp_path / "data").write_bytes(content)

    with pytest.raises(UsageError, match=f"data .*{cause}"):
        check_file("sft", tmp_path / "data", max_bad_rows=10)


def test_too_many_bad_rows_name_the_rows_and_the_way_out(tmp_path, monkeypatch):
    monkeypatch.setattr(file_rows, "MAX_ROW_BYTES", 100)
    path = tmp_path / "chats.jsonl"
    path.write_bytes(b"\n".join([LINE, b"", b"{" * 350, b'{"prompt": "\xff"}', *[b"{}"] * 5, LINE]))

    with pytest.raises(UsageError) as refusal:
        check_file("sft", path, max_bad_rows=6)

    for part in (str(path), "row 3: it is larger", "row 4: ", "UTF-8", "2 more", "--set max_bad_rows=7"):
        assert part in str(refusal.value)
    assert check_file("sft", path, max_bad_rows=7) == 9


@pytest.mark.parametrize(
    ("kind", "name", "rows", "bad_rows"),
    [
        ("sft", "gsm8k_train", 7473, 0),
        ("dpo", "oasst1_en_validation_pairs", 1022, 1),  # one pair has the same answer twice
        ("dpo", "hh_harmless_base_test", 2312, 4),  # four answers are empty
    ],
)
def test_published_data_sets(kind, name, rows, bad_rows):
    assert check_file(kind, shared(f"data/text/{name}.jsonl.gz"), bad_rows) == rows
