import gzip
import random
import re
import tracemalloc
import zlib
from collections import Counter
from datetime import UTC, datetime

import pyarrow as pa
import pytest
from warcio import ArchiveIterator

from pipeline.sources.read import READ_REASONS, ReadSettings, read_records
from pipeline.sources.records import InputFile
from tests.support import shared
from tests.warcs import members, record, response, write_warc

PAGE = "<html><body><p>Grüße from a page.</p></body></html>".encode()
URL = "http://site.example/"


def read(path, **settings):
    records = list(read_records(InputFile(path.name, str(path), "warc"), ReadSettings(**settings)))
    for one in records:
        assert [one.html, one.text, one.reason].count(None) == 2
        assert one.reason is None or one.reason in [reason.name for reason in READ_REASONS]
    return records


def read_one(tmp_path, stored, **settings):
    _, one, after = read(write_warc(tmp_path / "a.warc.gz", [(URL, PAGE), stored, (URL, PAGE)]), **settings)
    assert after.html == PAGE
    return one


# Pages, texts and drops, from the data's README and a count of the files' status lines and types.
REAL = {
    "CC-MAIN-2016-50-excerpt.warc.wet.gz": {"text": 25},
    "CC-MAIN-2020-34-head.warc.gz": {"html": 16},
    "aut-example.docs.warc.gz": {"not_html": 9},
    "aut-example.warc.gz": {"html": 94, "http_status": 47, "not_html": 158},
    "dolma-wget-0000.warc.gz": {"html": 22},
    "warcio-example-iana.org-chunked.warc": {"html": 1},
    "warcio-example-resource.warc.gz": {"html": 1},
    "warcio-example-wget-bad-target-uri.warc.gz": {"html": 1},
    "warcio-example.warc.gz": {"html": 1},
    "whirlwind.warc.gz": {"html": 1},
    "whirlwind.warc.wat.gz": {},
    "whirlwind.warc.wet.gz": {"text": 1},
}


@pytest.mark.parametrize("name", REAL)
def test_real_files_read_as_warcio_reads_them(name, tmp_path):
    path = shared(f"data/warc/{name}")
    plain = tmp_path / "plain.warc"
    plain.write_bytes(gzip.decompress(path.read_bytes()) if name.endswith(".gz") else path.read_bytes())
    with plain.open("rb") as stream:
        theirs = {
            one.rec_headers["WARC-Record-ID"]: (
                one.rec_headers["WARC-Target-URI"],
                one.content_stream().read(),
            )
            for one in ArchiveIterator(stream)
        }
    for ours in (read(path), read(plain)):
        assert Counter(one.reason or ("html" if one.html else "text") for one in ours) == REAL[name]
        for one in ours:
            url, body = theirs[one.source_id]
            assert one.url == url
            assert one.reason or (one.html or one.text.encode()) == body


@pytest.mark.parametrize("name", ["a.warc", "a.warc.gz"])
def test_offsets_are_where_the_records_begin(tmp_path, name):
    stored = [record("request", URL, b"GET / HTTP/1.1\r\n\r\n"), response(URL, PAGE), response(URL, PAGE * 2)]
    sizes = [len(one) for one in (members(stored) if name.endswith("gz") else stored)]
    records = read(write_warc(tmp_path / name, stored))
    assert [(one.offset, one.size) for one in records] == [
        (sizes[0], len(PAGE)),
        (sizes[0] + sizes[1], 2 * len(PAGE)),
    ]


def test_headers_in_any_spelling(tmp_path):
    stored = response(f"<{URL}>", PAGE, warc={"WARC-Date": "2026-01-05T12:00:00.250000123Z"})
    stored = re.sub(rb"\n[\w-]+:", lambda name: name[0].lower(), stored).replace(b"WARC/1.0", b"WARC/1.1")
    one = read_one(tmp_path, stored)
    assert (one.url, one.html, one.content_type) == (URL, PAGE, "text/html; charset=utf-8")
    assert one.date == datetime(2026, 1, 5, 12, 0, 0, 250_000, UTC)


def chunked(body):
    return b"a\r\n%s\r\n%x;note\r\n%s\r\n0\r\n\r\n" % (body[:10], len(body) - 10, body[10:])


@pytest.mark.parametrize(
    ("body", "http"),
    [
        (chunked(PAGE), {"Transfer-Encoding": "Chunked"}),
        (gzip.compress(PAGE), {"Content-Encoding": "GZIP"}),
        (chunked(gzip.compress(PAGE)), {"Transfer-Encoding": "chunked", "Content-Encoding": "x-gzip"}),
        (zlib.compress(PAGE), {"Content-Encoding": "deflate"}),
        (zlib.compress(PAGE, wbits=-15), {"Content-Encoding": "deflate"}),
        (pa.compress(PAGE, "brotli", asbytes=True), {"Content-Encoding": "br"}),
        (pa.compress(gzip.compress(PAGE), "zstd", asbytes=True), {"Content-Encoding": "gzip, zstd"}),
        (PAGE, {"Content-Encoding": "gzip", "Transfer-Encoding": "chunked", "Content-Length": 9}),
        (PAGE, {"Content-Encoding": "br"}),
        (b"\r\n" + PAGE, {"Content-Length": len(PAGE)}),
        (PAGE, {"Content-Type": None}),
        (PAGE, {"Content-Type": "Application/XHTML+XML"}),
    ],
    ids=range(12),
)
def test_encodings_and_errata_give_the_page(tmp_path, body, http):
    assert read_one(tmp_path, response(URL, body, http=http)).html == PAGE


@pytest.mark.parametrize(
    ("stored", "reason"),
    [
        (response(URL, PAGE, "404 Not Found"), "http_status"),
        (response(URL, PAGE, "206 Partial Content"), "http_status"),
        (response(URL, PAGE, warc={"WARC-Identified-Payload-Type": "application/pdf"}), "not_html"),
        (response(URL, "plain words", http={"Content-Type": None}), "not_html"),
        (record("response", "dns:site.example", b"20260105\nsite.example. 60 IN A 192.0.2.1"), "not_html"),
        (response(URL, random.Random(0).randbytes(5000)), "binary"),
        (response(URL, b"%PDF-1.7 and then words"), "binary"),
        (response(URL, " \r\n"), "empty"),
        (response(URL, gzip.compress(PAGE)[:-20], http={"Content-Encoding": "gzip"}), "bad_encoding"),
        (response(None, PAGE), "damaged_record"),
        (record("response", URL, PAGE), "damaged_record"),
        (response(URL, PAGE.decode().encode("utf-16")), None),
        (response(URL, PAGE + b"\0\0"), None),
    ],
    ids=range(13),
)
def test_reasons(tmp_path, stored, reason):
    assert read_one(tmp_path, stored).reason == reason


def test_only_web_resources_count(tmp_path):
    kinds = [
        ("resource", "metadata://gnu.org/wget.log"),
        ("revisit", URL),
        ("metadata", URL),
        ("resource", URL),
    ]
    stored = [record(kind, url, PAGE, {"Content-Type": "text/html"}) for kind, url in kinds]
    assert [(one.url, one.html) for one in read(write_warc(tmp_path / "a.warc", stored))] == [(URL, PAGE)]


def test_wet_text_is_valid_with_plain_line_ends(tmp_path):
    assert read_one(tmp_path, record("conversion", URL, b"one\r\ntw\xff")).text == "one\ntw\ufffd"


def test_the_size_limit_is_exact(tmp_path):
    assert read_one(tmp_path, response(URL, b"a" * 100), max_bytes=100).size == 100
    assert read_one(tmp_path, response(URL, b"a" * 101), max_bytes=100).reason == "too_large"


@pytest.mark.parametrize(("name", "encoding"), [("a.warc", None), ("a.warc.gz", None), ("a.warc.gz", "gzip")])
def test_a_huge_page_is_never_held(tmp_path, name, encoding):
    body = b"<p>" + b"a" * (40 << 20)
    huge = response(URL, gzip.compress(body, 1) if encoding else body, http={"Content-Encoding": encoding})
    path = write_warc(tmp_path / name, [huge, (URL, PAGE)])
    tracemalloc.start()
    records = read(path, max_bytes=1 << 20)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert [one.reason for one in records] == ["too_large", None]
    assert peak < 12 << 20


@pytest.mark.parametrize(
    "store",
    [
        gzip.compress,
        lambda data: b"".join(members([data[n : n + 500] for n in range(0, len(data), 500)])),
        lambda data: pa.compress(data, "zstd", asbytes=True),
        lambda data: gzip.compress(data) + bytes(512),
        lambda data: b"\xef\xbb\xbf\r\n" + data + b"\r\n",
    ],
    ids=["whole", "blocks", "zstd", "padded", "not compressed after all"],
)
def test_other_ways_to_store_a_file(tmp_path, store):
    path = tmp_path / "a.warc.gz"
    path.write_bytes(store(b"".join(response(f"{URL}{n}", PAGE) for n in range(20))))
    records = read(path)
    assert [(one.url, one.html) for one in records] == [(f"{URL}{n}", PAGE) for n in range(20)]
    assert len({one.offset for one in records}) == 20


def test_a_page_that_shows_a_warc_record_stays_one_page(tmp_path):
    body = b"<pre>\r\n\r\n" + response("http://inner.example/", PAGE)
    assert [one.html for one in read(write_warc(tmp_path / "a.warc", [(URL, body)]))] == [body]


@pytest.mark.parametrize(
    "stored",
    [
        response(URL, PAGE, warc={"warc-truncated": "disconnect"}),
        response(URL, PAGE.ljust(1 << 20)),  # cut without a word, as before 2019
        record("conversion", URL, b"Half a sen", {"WARC-Truncated": "length"}),
    ],
    ids=["marked", "unmarked", "text"],
)
def test_a_truncated_page_is_dropped_unless_asked_for(tmp_path, stored):
    assert read_one(tmp_path, stored).reason == "truncated"
    assert read_one(tmp_path, stored, keep_truncated=True).reason is None
