import json

import pytest

from core import storage
from core.errors import RunError, UsageError
from core.formats.report import Report


@pytest.fixture(params=["local", "memory"])
def root(request, tmp_path):
    return storage.locate(tmp_path if request.param == "local" else f"memory://{tmp_path.name}")


def test_a_failed_write_leaves_the_old_file_and_nothing_else(root):
    storage.write_bytes(root / "a/file", b"old")
    with pytest.raises(ZeroDivisionError), storage.create(root / "a/file") as stream:
        stream.write(b"half of the new")
        raise ZeroDivisionError
    assert (root / "a/file").read_bytes() == b"old"
    assert storage.sizes_under(root, "a") == {"a/file": 3}


def test_stored_records_that_cannot_be_read_say_why(tmp_path):
    root = storage.locate(tmp_path)
    with pytest.raises(UsageError, match="not a run folder"):
        Report.load(root)
    (tmp_path / "work").mkdir()
    with pytest.raises(RunError, match="has not finished"):
        Report.load(root)
    (tmp_path / "report.json").write_text('{"format_ver')
    with pytest.raises(RunError, match="damaged"):
        Report.load(root)
    (tmp_path / "report.json").write_text(json.dumps({"format_version": 99}))
    with pytest.raises(UsageError, match="format 99"):
        Report.load(root)
