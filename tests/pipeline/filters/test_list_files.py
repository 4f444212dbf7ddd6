import pytest

from pipeline.filters.safety.list_files import words_in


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
