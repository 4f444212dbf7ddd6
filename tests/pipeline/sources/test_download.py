import itertools
import random
import socket
from types import SimpleNamespace

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from pipeline.sources import download as module
from pipeline.sources.download import download
from pipeline.sources.read import ReadSettings, read_records
from pipeline.sources.records import BlockedError, InputFile, MissingError, UnreachableError
from tests.warcs import Fault, serve, write_warc

DATA = random.Random(0).randbytes(300_000)


@pytest.fixture(autouse=True)
def waits(monkeypatch):
    """The pauses asked for, none of which is made."""
    asked = []
    monkeypatch.setattr(module, "time", SimpleNamespace(sleep=asked.append))
    return asked


@pytest.fixture
def server(tmp_path):
    (tmp_path / "file").write_bytes(DATA)
    with serve(tmp_path) as running:
        yield running


def fetch(server, faults, **settings):
    server.faults["file"] = iter(faults)
    return b"".join(download(f"{server.url}/file", ReadSettings(**settings)))


def test_throttling_is_ridden_out_and_each_record_is_read_once(tmp_path, server, waits):
    pages = [(f"http://site.example/{n}", f"<p>{n}</p>") for n in range(10)]
    write_warc(tmp_path / "a.warc.gz", pages)
    server.faults["a.warc.gz"] = iter([*[Fault(503)] * 5, Fault(cut_after=1000)])
    records = read_records(InputFile("a", f"{server.url}/a.warc.gz", "warc"), ReadSettings())

    assert [(one.url, one.html.decode()) for one in records] == pages
    assert all(least <= wait <= least * 1.25 for least, wait in zip([1, 2, 4, 5, 5, 1], waits, strict=True))
    assert waits[3] != waits[4]
    assert server.gets()[0]["User-Agent"].startswith("crawlmill/")


def test_a_server_that_never_recovers_is_given_up_within_two_minutes_of_waiting(server, waits):
    with pytest.raises(UnreachableError, match=r"/file cannot be fetched: HTTP 503.*read\.retries"):
        fetch(server, itertools.repeat(Fault(503)))
    assert len(server.gets()) == 21
    assert 90 < sum(waits) < 120


def test_a_refused_connection_is_given_up_sooner(waits):
    with socket.socket() as ours:
        ours.bind(("127.0.0.1", 0))  # held, and never listening
        url = f"http://user:secret@127.0.0.1:{ours.getsockname()[1]}/file?key=secret"
        with pytest.raises(UnreachableError, match="/file cannot be fetched") as caught:
            list(download(url, ReadSettings(timeout_seconds=0.2)))
    assert len(waits) == 3
    assert "secret" not in str(caught.value)


def test_a_silent_server_is_given_up(server):
    with pytest.raises(UnreachableError, match=r"Timeout.*attempts: 4"):
        fetch(server, itertools.repeat(Fault(silent=True)), timeout_seconds=0.05)


def test_retry_after_is_honoured(server, waits):
    values = ["30", "0", "soon", "Wed, 21 Oct 2015 07:28:00 GMT", f"Wed, 21 Oct {10**20} 07:28:00 GMT"]
    assert fetch(server, [Fault(429, {"Retry-After": value}) for value in values]) == DATA
    assert all(least <= wait <= least * 1.25 for least, wait in zip([30, 2, 4, 5, 5], waits, strict=True))
    with pytest.raises(UnreachableError, match="pause of"):
        fetch(server, [Fault(503, {"Retry-After": "Fri, 01 Jan 2100 00:00:00 GMT"})])


@pytest.mark.parametrize(
    ("status", "error"), [(403, BlockedError), (404, MissingError), (401, UnreachableError)]
)
def test_final_answers_are_not_retried(server, status, error):
    with pytest.raises(error, match=f"/file .*{status}"):
        fetch(server, [Fault(status)])
    assert len(server.gets()) == 1


def test_a_download_resumes_for_as_long_as_it_gains(server):
    assert fetch(server, itertools.repeat(Fault(cut_after=100_000)), retries=1) == DATA
    assert [sent["Range"] for sent in server.gets()] == [None, "bytes=100000-", "bytes=200000-"]


@pytest.mark.parametrize(
    "second",
    [
        Fault(ignore_range=True),
        Fault(ignore_range=True, cut_after=50),
        Fault(headers={"Content-Range": "bytes 5-299999/300000"}),
        Fault(headers={"Content-Length": 10}, cut_after=10),
        Fault(416),
        Fault(503),
    ],
)
def test_each_byte_comes_once_whatever_answers_the_range(server, second):
    assert fetch(server, [Fault(cut_after=100_000), second]) == DATA


@pytest.mark.parametrize("options", [{}, {"ignore_range": True, "headers": {"ETag": None}}])
def test_two_versions_of_a_file_are_never_spliced(server, options):
    with pytest.raises(UnreachableError, match="changed during"):
        fetch(server, [Fault(cut_after=100_000), Fault(body=DATA[::-1], **options)])


def test_redirects_are_followed_unless_they_leave_loopback(server, monkeypatch):
    assert fetch(server, [Fault(302, {"Location": "/file"})]) == DATA
    monkeypatch.setattr(module, "is_loopback", lambda url: url.endswith("/file"))
    with pytest.raises(UnreachableError, match="redirects away"):
        fetch(server, [Fault(302, {"Location": "/outside"})])
    assert server.gets("outside") == []


def test_parquet_over_http(tmp_path, server):
    pq.write_table(pa.table({"text": ["a", "b"]}), tmp_path / "a.parquet")
    server.faults["a.parquet"] = iter([Fault(cut_after=100)])
    records = read_records(InputFile("a", f"{server.url}/a.parquet", "parquet"), ReadSettings())
    assert [one.text for one in records] == ["a", "b"]
