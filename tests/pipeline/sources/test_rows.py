import bz2
import gzip
import json
import lzma
import tracemalloc
from datetime import UTC, datetime

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from core.errors import RunError
from pipeline.sources.formats.rows import read_jsonl
from pipeline.sources.read import ReadSettings, read_records
from pipeline.sources.records import CutFileError, InputFile, MissingError

LINES = b"".join(
    b'{"text": "caf\xc3\xa9 %d", "ok": true, "n": -1.5e3, "a": ["\\u00e9"]}\n' % n for n in range(3)
)
TEXTS = ["café 0", "café 1", "café 2"]
PACKS = [gzip.compress, bz2.compress, lzma.compress, lambda data: pa.compress(data, "zstd", asbytes=True)]


def jsonl(data, **settings):
    return read_jsonl(iter([data]), "a.jsonl", ReadSettings(**settings))


def parquet(path, columns=None, **settings):
    if columns is not None:
        pq.write_table(pa.table(columns), path, row_group_size=2)
    return list(read_records(InputFile(path.name, str(path), "parquet"), ReadSettings(**settings)))


@pytest.mark.parametrize("pack", [bytes, *PACKS])
def test_compressed_files_and_their_concatenation(pack):
    assert [one.text for one in jsonl(pack(LINES) + pack(LINES))] == TEXTS * 2


def test_a_file_as_windows_saves_it():
    data = b"\xef\xbb\xbf" + LINES.replace(b"\n", b"\r\n \r\n").rstrip()
    assert [(one.offset, one.text) for one in jsonl(data)] == list(zip([1, 3, 5], TEXTS, strict=True))


@pytest.mark.parametrize(
    ("line", "text", "reason"),
    [
        (rb'{"text": "a\ud83d b \ud83d\ude00"}', "a\ufffd b 😀", None),
        (rb'{"text": "a\r\nb\u2028c", "score": NaN}', "a\nb\u2028c", None),
        (b'{"text": "a"', None, "bad_json"),
        (b'["text"]', None, "bad_json"),
        (b'{"text":' + b"[" * 5000, None, "bad_json"),
        (b'{"text": "caf\xe9"}', None, "not_utf8"),
        (b'{"text": null}', None, "no_text_field"),
        (b'{"text": 5}', None, "no_text_field"),
        (b'{"text": " "}', None, "empty"),
        (b'{"text": "%s"}' % (b"a" * 10_000), None, "too_large"),
    ],
    ids=range(10),
)
def test_one_odd_line_spares_its_neighbours(line, text, reason):
    records = list(jsonl(LINES + line + b"\n" + LINES, max_bytes=9000))
    assert [one.text for one in records] == [*TEXTS, text, *TEXTS]
    assert records[3].reason == reason


@given(st.lists(st.text(st.characters(exclude_characters="\r")), min_size=1, max_size=5))
def test_any_string_comes_back_fit_for_arrow(texts):
    records = list(jsonl("\n".join(json.dumps({"text": f"a{t}", "id": t, "url": t}) for t in texts).encode()))
    expected = [f"a{t}".encode("utf-16", "surrogatepass").decode("utf-16", "replace") for t in texts]
    assert [one.text for one in records] == expected
    pa.array([value for one in records for value in (one.url, one.source_id)], pa.string()).validate(
        full=True
    )


def test_a_cut_anywhere_in_the_last_line_is_an_error_after_the_whole_lines():
    for size in range(len(LINES) * 2 // 3 + 1, len(LINES) - 1):
        records = jsonl(LINES[:size])
        assert [next(records).text, next(records).text] == TEXTS[:2]
        with pytest.raises(CutFileError, match=r"a\.jsonl.*line 3"):
            next(records)


def test_a_wrong_last_line_is_not_a_cut():
    assert list(jsonl(LINES + b"{not json}"))[-1].reason == "bad_json"


@pytest.mark.parametrize("pack", PACKS)
def test_cut_compressed_data_is_an_error(pack):
    records = jsonl(pack(LINES) + pack(LINES)[:30])
    assert [next(records).text for _ in TEXTS] == TEXTS
    with pytest.raises(CutFileError, match=r"a\.jsonl"):
        next(records)


def test_a_wrong_crc_fails_the_file():
    with pytest.raises(RunError, match=r"a\.jsonl has damaged"):
        list(jsonl(gzip.compress(LINES)[:-8] + bytes(8)))


@pytest.mark.parametrize(
    "data",
    [b"text,url\na,b\n", b'["a", "b"]', LINES.decode().encode("utf-16-le"), LINES.decode().encode("cp1252")],
)
def test_another_format_fails_by_name(data):
    with pytest.raises(RunError, match=r"a\.jsonl is not JSONL"):
        list(jsonl(data))


@pytest.mark.parametrize("indent", [None, 2])
def test_an_array_from_powershell_is_read_up_to_a_cut(indent):
    data = json.dumps([{"Text": text, "URL": "u"} for text in TEXTS], indent=indent).encode("utf-16")
    assert [(one.offset, one.text, one.url) for one in jsonl(data)] == [
        (n, text, "u") for n, text in enumerate(TEXTS, 1)
    ]
    records = jsonl(data[:-20])
    assert [next(records).text, next(records).text] == TEXTS[:2]
    with pytest.raises(CutFileError):
        next(records)


def test_parquet_columns_in_capitals(tmp_path):
    [one] = parquet(tmp_path / "a.parquet", {"TEXT": ["a"], "URL": ["b"]})
    assert (one.text, one.url) == ("a", "b")


def test_an_empty_file_has_no_records():
    assert list(jsonl(b"\n")) == []


def test_a_huge_line_is_never_held():
    data = gzip.compress(b'{"text": "%s"}\n' % (b"a" * (40 << 20)) + LINES, 1)
    tracemalloc.start()
    records = list(jsonl(data, max_bytes=1 << 20))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert [one.text for one in records] == [None, *TEXTS]
    assert peak < 8 << 20


def test_fields_by_name_by_path_or_under_metadata():
    row = {
        "id": 7,
        "doc": {"body": "a"},
        "metadata": {"url": "http://a.example", "date": "2020-01-02T03:00+01:00"},
    }
    [one] = jsonl(json.dumps(row).encode(), text_field="doc.body")
    assert (one.text, one.url, one.source_id) == ("a", "http://a.example", "7")
    assert one.date == datetime(2020, 1, 2, 2, tzinfo=UTC)


@pytest.mark.parametrize(
    ("written", "day"),
    [("2020-01-02", 2), ("2020/01/02 10:00:00", 2), ("01/02/2020", None), (20200102, None)],
)
def test_a_date_is_never_guessed(written, day):
    [one] = jsonl(json.dumps({"text": "a", "date": written}).encode())
    assert (one.date and one.date.day) == day


def test_a_missing_text_field_names_the_fields_and_the_setting(tmp_path):
    message = r"Its fields: content, link\. .*--set read\.text_field="
    with pytest.raises(RunError, match=message):
        list(jsonl(b'{"content": "a", "link": "b"}\n'))
    with pytest.raises(RunError, match=message):
        parquet(tmp_path / "a.parquet", {"content": ["a"], "link": ["b"]})
    assert parquet(tmp_path / "a.parquet", text_field="content", url_field="link")[0].url == "b"


@pytest.mark.parametrize(
    "kind", [pa.string(), pa.large_string(), pa.dictionary(pa.int32(), pa.string()), pa.binary()]
)
def test_parquet_rows(tmp_path, kind):
    columns = {"text": pa.array(["a\r\nb", None, "c"], kind), "date": [datetime(2020, 1, 2)] * 3}
    records = parquet(tmp_path / "a.parquet", columns)
    assert [(one.offset, one.text or one.reason) for one in records] == [
        (0, "a\nb"),
        (1, "no_text_field"),
        (2, "c"),
    ]
    assert records[0].date == datetime(2020, 1, 2, tzinfo=UTC)


def test_html_stands_in_for_text(tmp_path):
    [stored] = parquet(tmp_path / "a.parquet", {"html": [b"<p>caf\xe9"]})
    [decoded] = parquet(tmp_path / "a.parquet", {"html": ["<p>café"], "text": [None]})
    assert (stored.html, stored.content_type) == (b"<p>caf\xe9", None)
    assert (decoded.html, decoded.content_type) == ("<p>café".encode(), "text/html; charset=utf-8")


def test_a_parquet_string_that_is_not_utf8_spares_its_neighbours(tmp_path):
    texts = pa.array([b"a", b"caf\xe9", b"c"]).view(pa.string())
    assert [one.text or one.reason for one in parquet(tmp_path / "a.parquet", {"text": texts})] == [
        "a",
        "not_utf8",
        "c",
    ]


def test_bad_parquet_files_fail_by_name(tmp_path):
    path = tmp_path / "a.parquet"
    parquet(path, {"text": TEXTS})
    whole = path.read_bytes()
    for data, error, message in [
        (whole[:-30], CutFileError, "truncated"),
        (whole[:4] + b"\xff" * 40 + whole[44:], RunError, "damaged"),
        (LINES, RunError, "not a Parquet file"),
        (b"", RunError, "not a Parquet file"),
    ]:
        path.write_bytes(data)
        with pytest.raises(error, match=rf"a\.parquet is {message}"):
            parquet(path)
    with pytest.raises(MissingError, match=r"b\.parquet does not exist"):
        parquet(tmp_path / "b.parquet")
