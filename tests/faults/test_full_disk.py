"""A full disk in the places that test_stopping.py does not reach."""

import errno
import hashlib
import os
import re
import tempfile

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from core import models, storage
from core.formats.status import RunStatus
from core.full_disk import FullDiskError, naming_a_full_disk
from core.lease import Lease, is_held
from pipeline.dedup.clusters import cluster
from pipeline.steps.cleaning import clean
from pipeline.tasks import sql
from pipeline.tasks.phases import run_here
from tests.commands import eventually
from tests.faults.mishaps import leave_room, room_restored
from tests.runs import result_bytes, run, words, write_jsonl
from tests.warcs import serve

PLAIN = {"only": "extract", "skip": "tokenize"}


def in_tmpdir():
    return pytest.raises(FullDiskError, match=re.escape(f"cannot write in {tempfile.gettempdir()} (TMPDIR)"))


def test_duckdbs_spill(monkeypatch):
    monkeypatch.setattr(sql, "MEMORY", "32MB")
    with in_tmpdir(), room_restored(), naming_a_full_disk(), sql.database() as database:
        leave_room(1)
        database.execute("CREATE TABLE keys AS SELECT hash(range) FROM range(9_000_000)")


def test_the_clusters_take_their_room_before_they_are_mapped(tmp_path, monkeypatch):
    """A sparse file would meet the full disk later, as SIGBUS."""
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    taken = []

    def edges():
        taken.extend(path.stat().st_blocks * 512 for path in tmp_path.glob("*/*"))
        yield pa.record_batch({"doc": [1], "twin": [0]})

    list(cluster(edges(), 1_000_000))
    assert sum(taken) >= 12_000_000 or not hasattr(os, "posix_fallocate")


def test_a_download_is_not_counted_as_a_failed_file(tmp_path):
    def without_room(phase, tasks, finished):
        with room_restored():
            leave_room(10_000)
            run_here(phase, tasks, finished)

    rows = pa.table({"text": [words(n, 100) for n in range(100)]})
    pq.write_table(rows, tmp_path / "a.parquet")
    with serve(tmp_path) as server:
        with in_tmpdir():
            run(f"{server.url}/a.parquet", tmp_path / "out", max_failed=1, executor=without_room, **PLAIN)
        status = RunStatus.load(storage.locate(tmp_path / "out"))
        assert (status.state, status.files_failed, len(server.gets())) == ("failed", 0, 1)
        assert run(f"{server.url}/a.parquet", tmp_path / "out", **PLAIN).documents == 100


def test_the_model_cache_keeps_no_part_of_a_download(tmp_path, monkeypatch):
    monkeypatch.setenv("CRAWLMILL_MODELS", str(cache := tmp_path / "cache"))
    (tmp_path / "model").write_bytes(content := bytes(100_000))
    with serve(tmp_path) as server:
        call = ("model", f"{server.url}/model", hashlib.sha256(content).hexdigest(), False)
        with pytest.raises(FullDiskError, match=re.escape(f"cannot write in {cache}:")), room_restored():
            leave_room(1)
            models.fetch(*call)
        (killed := cache / ".model.0123.part").touch()
        os.utime(killed, (1, 1))
        assert list(cache.iterdir()) == [killed]
        assert [models.fetch(*call).path] == list(cache.iterdir())


def test_a_lease_that_cannot_be_renewed_stays_its_holders(tmp_path):
    path = storage.locate(tmp_path / "lease.json")
    with Lease(path, seconds=0.04) as lease:
        with room_restored():
            leave_room(1)
            eventually(lambda: not is_held(path))
            lease.check()
        eventually(lambda: is_held(path))


def test_cleaning_needs_no_room(tmp_path, monkeypatch):
    run(write_jsonl(tmp_path / "a.jsonl", ["text"]), out := tmp_path / "out", **PLAIN)
    root, expected, write = storage.locate(out), result_bytes(out), storage.DiskFile.write
    work = storage.sizes_under(root, "work/phases")

    def until_a_file_goes(file, data):
        if storage.sizes_under(root, "work/phases") == work:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        return write(file, data)

    monkeypatch.setattr(storage.DiskFile, "write", until_a_file_goes)
    assert clean(root) == sum(work.values())
    assert result_bytes(out) == expected
