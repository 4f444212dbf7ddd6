"""Against a server that misbehaves on demand. tests/flows/test_cluster.py has a real one."""

import random

import pytest

from core.object_store import S3_OPTIONS
from pipeline.sources.records import UnreachableError
from pipeline.sources.settings import ReadSettings
from pipeline.sources.streams import stored_chunks
from tests.warcs import Fault, serve

CONTENT = random.Random(0).randbytes(1 << 20)
CUTS = [Fault(), *[Fault(cut_after=10)] * 5]  # as many as s3fs tries


@pytest.fixture
def server(tmp_path, monkeypatch):
    (tmp_path / "bucket").mkdir()
    (tmp_path / "bucket/a.warc").write_bytes(CONTENT)
    monkeypatch.setitem(S3_OPTIONS, "default_block_size", 1000)
    with serve(tmp_path, {"a.warc": CUTS}) as started:
        own = {"ENDPOINT_URL": started.url, "ACCESS_KEY_ID": "a", "SECRET_ACCESS_KEY": "b", "REGION": "c"}
        for name, value in own.items():
            monkeypatch.setenv(f"CRAWLMILL_MIRROR_{name}", value)
        monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        yield started


def test_a_cut_download_goes_on_from_where_it_stopped(server):
    assert b"".join(stored_chunks("mirror+s3://bucket/a.warc", ReadSettings(backoff_seconds=0))) == CONTENT
    assert sum(sent["Range"].startswith("bytes=0-") for sent in server.gets()) == 1


def test_a_file_that_changes_meanwhile_is_not_spliced(server, tmp_path):
    chunks = stored_chunks("mirror+s3://bucket/a.warc", ReadSettings(backoff_seconds=0))
    next(chunks)
    (tmp_path / "bucket/a.warc").write_bytes(CONTENT[::-1])
    with pytest.raises(UnreachableError, match="changed during its download"):
        list(chunks)
