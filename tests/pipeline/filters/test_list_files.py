import re

import pytest

from pipeline.filters.safety.blocklists import url_keys
from pipeline.filters.safety.list_files import entry_blocks, words_in


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("en.txt", "café\r\nbad egg\r\nterm\r\n".encode("utf-16")),
        ("en.txt", "cafe\u0301, “bad egg”; term".encode()),
        ("en.txt", "# Words, one a line\n- café\n\ufeff- bad egg\n* term".encode()),
        ("en.txt", '[\n "café",\n "bad egg",\n "term"\n]'.encode()),
        ("en.txt", "Words\ncafé\t3\nbad egg\t0.5\nterm\t1\n# für später".encode()[:-4] + b"\xe4ter"),
        ("en.csv", 'Our list;\nNote;Word\n"mild;\nrare";café\n;bad egg\nstrong;term\n'.encode()),
    ],
    ids=range(6),
)
def test_word_lists_as_people_keep_them(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    assert words_in(tmp_path / name) == ["café", "bad egg", "term"]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("en.csv", "casino,poker\nsms,text\nloan,debt"),
        ("en.csv", "pills,keyword\nbuy now,phrase"),
        ("en.txt", "text, sms, call now\nloan, debt"),
    ],
)
def test_a_listed_word_is_not_taken_for_a_header(tmp_path, name, content):
    (tmp_path / name).write_text(content)
    assert words_in(tmp_path / name) == re.split(", ?|\n", content)


@pytest.mark.parametrize("content", ["domain,url\na.test,a.test/x", "#,url\n1,a.test/x"])
def test_a_table_of_urls_gives_its_urls(tmp_path, content):
    (tmp_path / "urls.csv").write_text(content)
    [lines] = entry_blocks(tmp_path / "urls.csv")
    assert url_keys(lines) == url_keys(["a.test/x"])
