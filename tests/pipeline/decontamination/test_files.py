import gzip
import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from core.errors import UsageError
from pipeline.decontamination import files
from pipeline.decontamination.files import find_benchmarks
from tests.pipeline.decontamination.quiz import CHOICES, LONG, SHORT, found, write_quiz
from tests.runs import words

ROWS = [{"question": LONG, "choices": ["a", "b", "c", "d"]}, {"question": SHORT, "choices": CHOICES}]
JSONL = "".join(json.dumps(row) + "\n" for row in ROWS)
TABLE = [[row["question"], *row["choices"], "B"] for row in ROWS]
HEADER = ["Question", "A", "B", "C", "D", "Answer"]
PAGES = [LONG, f"{SHORT} {' '.join(CHOICES)}", words(0, 50)]


def table(rows, mark=","):
    return "".join(mark.join(f'"{cell}"' for cell in row) + "\r\n" for row in rows)


def original_arc(row):
    choices = [{"text": text, "label": label} for text, label in zip(row["choices"], "ABCD", strict=True)]
    return {"id": "x", "question": {"stem": row["question"], "choices": choices}, "answerKey": "B"}


FORMS = {
    "windows.jsonl": "\ufeff" + JSONL.replace("\n", "\r\n\r\n"),
    "packed.JSONL.GZ": JSONL,
    "lines.json": JSONL,
    "array.json": json.dumps(ROWS, indent=2),
    "wrapped.json": json.dumps({"name": "quiz", "examples": ROWS}),
    "by_id.json": json.dumps(dict(enumerate(ROWS))),
    "arc.jsonl": "\n".join(json.dumps(original_arc(row)) for row in ROWS),
    "plain.csv": table([HEADER, *TABLE]),
    "titled.csv": "\ufeffOur quiz;;\r\n\r\n" + table([HEADER, *TABLE], ";"),
    "tabs.tsv": table([HEADER, *TABLE], "\t"),
    "glue.tsv": f'question\tlabel\n"{PAGES[0]}\t1\n{PAGES[1]}\t0\n',
    "mmlu.csv": table(TABLE),
    "lines.txt": f"{PAGES[0]}\r\n\r\n{PAGES[1]}",
}


@pytest.mark.parametrize("name", FORMS)
def test_files_as_people_have_them(tmp_path, name):
    content = FORMS[name].encode()
    (tmp_path / name).write_bytes(gzip.compress(content) if name.endswith("GZ") else content)
    assert found(tmp_path / name, PAGES) == [[1], [2], []]


def test_parquet_as_the_hub_has_it(tmp_path):
    rows = [row | {"choices": {"text": row["choices"], "label": list("ABCD")}} for row in ROWS]
    pq.write_table(pa.Table.from_pylist(rows), tmp_path / "test.parquet")
    assert found(tmp_path, PAGES) == [[1], [2], []]


def test_chosen_fields_replace_the_usual_ones(tmp_path):
    quiz = write_quiz(tmp_path, [{"question": LONG, "Task": {"Full Story": PAGES[2]}}])

    assert found(quiz, PAGES) == [[1], [], []]
    assert found(quiz, PAGES, fields=["task.full_story"]) == [[], [], [1]]
    with pytest.raises(UsageError, match="no benchmark has text in the field 'storey'"):
        found(quiz, PAGES, fields=["question", "storey"])


def test_files_of_one_name_are_told_apart_and_none_counts_twice(tmp_path):
    paths = [write_quiz(tmp_path / folder) for folder in ("arc", "mmlu")]
    named = find_benchmarks([*paths, str(tmp_path)])
    assert [file.name for file in named] == ["arc/quiz.jsonl", "mmlu/quiz.jsonl"]


def test_a_downloaded_folders_licence_and_hidden_files_are_no_benchmarks(tmp_path):
    for folder in ("test", ".ipynb_checkpoints"):
        write_quiz(tmp_path / folder)
    for name in ("README.txt", "LICENSE.txt"):
        (tmp_path / name).write_text("Permission is hereby granted, free of charge, to any person.")
    assert [file.name for file in find_benchmarks([str(tmp_path)])] == ["quiz.jsonl"]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        *((f"empty.{suffix}", b"\n", "is empty") for suffix in ("jsonl", "csv", "txt")),
        ("empty.json", b"[]", "is empty"),
        ("header.csv", b"question,answer\n", "is empty"),
        ("absent.jsonl", None, "is not a file"),
        ("other.jsonl", b'{"stimulus": "a"}', "Its fields: stimulus"),
        ("other.csv", b"stimulus,key\na,b", "no header .* 'stimulus,key"),
        ("short.jsonl", b'{"question": "Why?"}', "no item of the benchmark .* has 8 words"),
        ("cut.jsonl", JSONL[:-9].encode(), "row 2"),
        ("cut.jsonl.gz", gzip.compress(JSONL.encode())[:-30], "cut short"),
        ("pointer.parquet", b"version https://git-lfs", "git lfs pull"),
        ("unquoted.csv", b"question\none, two", "row 2: it has 2 cells"),
        ("wide.jsonl", JSONL.encode("utf-16-le"), "not UTF-8"),
        ("quiz.xlsx", b"PK", "does not tell its format"),
        ("large.txt", b"word " * 1000, "holds over"),
    ],
)
def test_a_file_that_would_check_nothing_is_an_error(tmp_path, monkeypatch, name, content, message):
    monkeypatch.setattr(files, "MAX_BYTES", 4096)
    if content:
        (tmp_path / name).write_bytes(content)
    with pytest.raises(UsageError, match=message):
        found(tmp_path / name, [])
