import bz2
import csv
import gzip
import io
import lzma

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from core.errors import UsageError
from core.user_files.bad_rows import NotUtf8
from core.user_files.names import data_files
from core.user_files.rows import SUFFIXES, file_rows
from training.data.conversations import Turn, read_chats

FORMATS = {"a.JSONL": '{"text": "Grüße"}\n', "a.csv": "text\nGrüße\n", "a.txt": "\nGrüße\n"}
PACKS = {
    "": bytes,
    ".GZ": gzip.compress,
    ".bz2": bz2.compress,
    ".xz": lzma.compress,
    ".zst": lambda data: pa.compress(data, "zstd", asbytes=True),
}


def read(path, content):
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return [row for _, row in file_rows(path)]


@pytest.mark.parametrize("name", FORMATS)
def test_every_format_in_every_marked_encoding_line_end_and_compression(tmp_path, name):
    for encoding, end in [("utf-8", "\n"), ("utf-16-le", "\r\n"), ("utf-16-be", "\r")]:
        for suffix, pack in PACKS.items():
            content = ("\ufeff" + FORMATS[name].replace("\n", end)).encode(encoding)
            assert read(tmp_path / f"{name}{suffix}", pack(content)) == [{"text": "Grüße"}]


def test_a_legacy_encoding_is_never_guessed(tmp_path):
    for name in ("a.JSONL", "a.csv"):
        assert isinstance(read(tmp_path / name, FORMATS[name].encode("cp1252"))[0], NotUtf8)
    with pytest.raises(UsageError, match="not UTF-8 text, in line 2"):
        read(tmp_path / "a.txt", FORMATS["a.txt"].encode("cp1252"))


@pytest.mark.parametrize(
    ("content", "cause"),
    [(rb"{\rtf1 a}", "rich text"), (b"PK\x03\x04", "workbook"), (b"version https://git-lfs", "git lfs pull")],
)
def test_what_only_has_the_name_of_text_is_refused(tmp_path, content, cause):
    with pytest.raises(UsageError, match=cause):
        read(tmp_path / "a.txt", content)


@given(
    st.lists(
        st.lists(st.text('ab,;|"\né', min_size=1).filter(str.strip), min_size=2, max_size=2), max_size=3
    ),
    st.sampled_from(",;\t|"),
    st.sampled_from(["", "sep=;\n", "Our texts, 2024\n\n"]),
)
def test_a_table_gives_back_what_was_written_also_when_joined(tmp_path_factory, rows, delimiter, title):
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter).writerows([["text", "note"], *rows] * 2)

    found = read(tmp_path_factory.getbasetemp() / "table.csv", title + text.getvalue())

    assert [[row["text"], row["note"]] for row in found] == rows * 2


def test_an_open_quote_fails_the_file_and_not_one_row(tmp_path):
    with pytest.raises(UsageError, match="row 3: it is not valid CSV"):
        read(tmp_path / "a.csv", 'text\none\n"two\nthree\nfour\n')


def test_a_folder_is_read_without_what_came_along(tmp_path):
    (tmp_path / "__MACOSX").mkdir()
    for name in ("A.CSV", "._A.CSV", ".DS_Store", "README.txt", "__MACOSX/A.CSV"):
        (tmp_path / name).touch()
    assert data_files(tmp_path, SUFFIXES, "**/*") == [tmp_path / "A.CSV"]


def test_chats_may_be_a_table(tmp_path):
    (tmp_path / "a.csv").write_text("Instruction;Input;Output\nHi;;Hello\n")
    pq.write_table(pa.table({"prompt": ["Hi"], "completion": ["Hello"]}), tmp_path / "a.parquet")
    for name in ("a.csv", "a.parquet"):
        [(_, chats)] = read_chats("sft", tmp_path / name)
        assert chats == [[Turn("user", "Hi"), Turn("assistant", "Hello", scored=True)]]


def test_a_value_is_not_taken_for_the_header(tmp_path):
    with pytest.raises(UsageError, match="has no header"):
        read(tmp_path / "a.csv", "sentence,kind\nTell a joke,request\nWhy?,question\nStop,command\n")
