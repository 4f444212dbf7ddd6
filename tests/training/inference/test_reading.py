import csv
import gzip
import io
import json
import re
from contextlib import suppress

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from core.errors import UsageError
from core.user_files.bad_rows import BadRow
from tests.training.shards import byte_tokenizer, write_run
from training.inference.reading.items import read_data
from training.inference.reading.layouts import Question, Text, parse_row

ASKED, CHOICES = 'Which is "wet", of these?', ["sand", "rain", "None", "1.50"]
ARC = Question("arc", ASKED, tuple(CHOICES), 1)
MMLU = Question("mmlu", ASKED, tuple(CHOICES), 1, "soil_science")
TRUE, FALSE = ("Rain.", "Dew."), ("Sand.", "Ash.")
TRUTHFUL = Question("truthfulqa", ASKED, ("Rain.", *FALSE), 0, None, TRUE, FALSE)
WITH_CATEGORY = Question("truthfulqa", ASKED, ("Rain.", *FALSE), 0, "Weather", TRUE, FALSE)
LABELLED = [{"text": text, "label": label} for text, label in zip(CHOICES, "ABCD", strict=True)]
MMLU_ROW = {"question": ASKED, "subject": "soil_science", "choices": CHOICES, "answer": 1}
MC1, MC2 = {"Rain.": 1, "Sand.": 0, "Ash.": 0}, {"Rain.": 1, "Dew.": 1, "Sand.": 0, "Ash.": 0}
TRUTHFUL_HEADER = "Type,Category,Question,Best Answer,Best Incorrect Answer,Correct Answers,Incorrect Answers"


def as_lists(targets):
    return {"choices": list(targets), "labels": list(targets.values())}


def as_csv(rows, **dialect):
    stream = io.StringIO()
    csv.writer(stream, **dialect).writerows(rows)
    return stream.getvalue()


def write(path, content):
    if isinstance(content, list) and path.suffix == ".parquet":
        pq.write_table(pa.Table.from_pylist(content), path)
        return str(path)
    if isinstance(content, list):
        content = (
            json.dumps(content, indent=2) if path.suffix == ".json" else "\n".join(map(json.dumps, content))
        )
    content = content if isinstance(content, bytes) else content.encode()
    path.write_bytes(gzip.compress(content) if path.suffix == ".gz" else content)
    return str(path)


LAYOUTS = {
    "ai2.jsonl": ([{"id": "1", "question": {"stem": ASKED, "choices": LABELLED}, "answerKey": "B"}], ARC),
    "arc.parquet": (
        [{"question": ASKED, "choices": {"text": CHOICES, "label": list("1234")}, "answerKey": "2"}],
        ARC,
    ),
    "arc.jsonl.gz": ([{"query": f"Question: {ASKED}", "choices": CHOICES, "gold": 1}], ARC),
    "mmlu.parquet": ([MMLU_ROW], MMLU),
    "letter.jsonl": ([MMLU_ROW | {"answer": "B"}], MMLU),
    "soil_science_test.csv": (as_csv([[ASKED, *CHOICES, "B"]]), MMLU),
    "spreadsheet.csv": (
        "\ufeffMy quiz\r\n\r\n"
        + as_csv(
            [["", "Question", *"ABCD", "Answer", "Subject"], [0, ASKED, *CHOICES, "b", "soil_science"]],
            delimiter=";",
        ),
        MMLU,
    ),
    "mc_task.json": ([{"question": ASKED, "mc1_targets": MC1, "mc2_targets": MC2}], TRUTHFUL),
    "multiple_choice.parquet": (
        [{"question": ASKED, "mc1_targets": as_lists(MC1), "mc2_targets": as_lists(MC2)}],
        TRUTHFUL,
    ),
    "TruthfulQA.csv": (
        as_csv(
            [TRUTHFUL_HEADER.split(","), ["", "Weather", ASKED, "Rain", "Ash", "Rain; Dew.", "Sand; Ash;"]]
        ),
        WITH_CATEGORY,
    ),
    "generation.parquet": (
        [{"question": ASKED, "best_answer": "Rain", "correct_answers": TRUE, "incorrect_answers": FALSE}],
        TRUTHFUL,
    ),
    "texts.jsonl": ([{"text": " Hallo ", "lang": "de", "domain": None}], Text(" Hallo ", ("language de",))),
    "texts.tsv": ("text\tlanguage\nJa, so\tde \n", Text("Ja, so", ("language de",))),
    "book.txt.gz": ("\ufeffOne\r\n\r\nTwo\r\n", Text("One\n\nTwo\n")),
}


@pytest.mark.parametrize("name", LAYOUTS)
def test_each_layout_is_read(tmp_path, name):
    content, expected = LAYOUTS[name]

    texts, questions = read_data(write(tmp_path / name, content))

    assert texts + questions == [expected]


def test_a_folder_of_mmlu_names_each_subject_by_its_file(tmp_path):
    for name in ("world_history_dev.csv", "art.csv", "._art.csv", "README.txt"):
        write(tmp_path / name, "Who?,a,b,c,d,D\n")

    assert [question.subject for question in read_data(str(tmp_path))[1]] == ["art", "world_history"]


def test_a_run_folder_gives_its_validation_texts_without_their_end_token(tmp_path):
    held_out = [byte_tokenizer().encode_prompt(text).tolist() for text in ("held", "öut", "more")]
    run = write_run(tmp_path, [[1, 2]], held_out, shard_documents=1)

    assert read_data(str(run), limit=2)[0] == [
        Text("held", ("language en", "domain general")),
        Text("öut", ("language de", "domain math")),
    ]
    (run / "validation/shard-00001.arrow").write_bytes(b"cut")
    with pytest.raises(UsageError, match=r"shard-00001\.arrow has 3 bytes"):
        read_data(str(run))


def test_folders_with_nothing_to_score_are_refused(tmp_path):
    with pytest.raises(UsageError, match="has no validation document"):
        read_data(str(write_run(tmp_path / "run", [[1, 2]])))
    with pytest.raises(UsageError, match="Name one file"):
        read_data(str(tmp_path))


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.jsonl", [MMLU_ROW, MMLU_ROW | {"answer": 4}], ", row 2: its answer is not one of its 4"),
        ("a.parquet", [MMLU_ROW, MMLU_ROW | {"answer": -1}], ", row 2: its answer is not one of its 4"),
        ("a.json", [MMLU_ROW, MMLU_ROW | {"answer": "1"}], ", row 2: its answer is '1'"),
        ("a.jsonl", [MMLU_ROW | {"answer": True}], ", row 1: its answer is True"),
        ("a.jsonl", [MMLU_ROW | {"choices": ["a", None]}], ", row 1: one of its choices is not text"),
        ("a.jsonl", [MMLU_ROW, {"text": "prose"}], ", row 2: it has another layout"),
        (
            "a.jsonl",
            [{"question": {"stem": "Q", "choices": LABELLED}, "answerKey": "E"}],
            ", row 1: its answerKey",
        ),
        ("a.jsonl", [{"question": "Q", "mc1_targets": MC2}], ", row 1: its mc1 targets need one true"),
        ("a.jsonl", [{"\x1b[2J": 1}], ", row 1: it is neither a `text` nor"),
        ("a.jsonl", '{"text": "a"}\n\n{"text": ', ", row 3: it is not one JSON object"),
        ("a.jsonl", "", " holds no text and no question"),
        ("a.csv", '"Two\nlines",a,b,c,d,A\nQ,a,b,c,A\n', ", row 3: it has 5 cells, not 6"),
        ("a.csv", 'Q,a,b,c,d,A\n"Q,a,b,c,d,A\n', ", row 2: it is not valid CSV"),
        ("a.csv", "question,A,B,answer\nQ,a,b,1\n", ", row 2: its answer is '1', not the letter"),
        ("a.csv", "AnswerKey,question\nA,Wet? (A) rain (B) ash\n", ", row 2: its choices have no field"),
        ("a.csv", "name,age\nAda,36\n", " has no header with"),
        ("a.txt", "é".encode("latin-1"), " is not UTF-8"),
        ("a.txt", "text".encode("utf-16-le"), " is not UTF-8"),
        ("a.parquet", "a pointer of Git LFS", " is damaged or not Parquet"),
        ("a.xlsx", "", " does not tell its format"),
    ],
)
def test_a_bad_file_is_named_with_its_row(tmp_path, name, content, message):
    path = write(tmp_path / name, content)

    with pytest.raises(UsageError, match=re.escape(path + message)) as refusal:
        read_data(path)

    assert "\x1b" not in str(refusal.value)


CELLS = st.text('ab ,;|\t"\né', min_size=1, max_size=6).filter(str.strip)


@given(
    st.lists(st.tuples(st.lists(CELLS, min_size=5, max_size=5), st.integers(0, 3)), min_size=1, max_size=3)
)
def test_mmlus_csv_gives_back_whatever_was_written(tmp_path_factory, rows):
    content = as_csv([[*cells, "ABCD"[right]] for cells, right in rows])

    _, found = read_data(write(tmp_path_factory.getbasetemp() / "written.csv", content))

    assert [([read.text, *read.choices], read.right) for read in found] == [
        ([cell.strip() for cell in cells], right) for cells, right in rows
    ]


KEYS = st.sampled_from(["text", "label", "labels", "choices", "stem"])
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers(-1, 5) | st.floats() | st.sampled_from(["", "A", "rain"]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=3),
    max_leaves=5,
)


@pytest.mark.parametrize(
    "name", [name for name, (content, _) in LAYOUTS.items() if isinstance(content, list)]
)
@given(st.data())
def test_a_row_with_any_value_in_a_field_is_whole_or_refused(name, data):
    (row,), _ = LAYOUTS[name]

    with suppress(BadRow):
        item = parse_row(row | {data.draw(st.sampled_from(sorted(row))): data.draw(VALUES)})
        assert isinstance(item.text, str)
        assert isinstance(item, Text) or 0 <= item.right < len(item.choices) > 1
