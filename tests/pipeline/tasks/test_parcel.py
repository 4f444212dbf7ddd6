from dataclasses import replace

import pytest

from core.errors import RunError
from core.storage import locate
from pipeline.filters.dirty_words import DirtyWords, DirtyWordsSettings
from pipeline.tasks import parcel
from pipeline.tasks.attempt import Phase
from tests.support import batch_of


@pytest.fixture
def packed(tmp_path, monkeypatch):
    """As another node finds it: the word list is not there."""
    monkeypatch.setenv("CRAWLMILL_MODELS", str(tmp_path / "cache"))
    (tmp_path / "en.txt").write_text("plum\n")
    stage = DirtyWords(DirtyWordsSettings(lists=str(tmp_path / "en.txt"), min_count=1))
    made = parcel.pack_phase(
        Phase("filter", locate(tmp_path / "out"), "", len, stage, False, 1), travels=True
    )
    (tmp_path / "en.txt").write_text("another file of this name\n")
    (tmp_path / "out/work/lease.json").write_text("{}")
    return made


def test_a_model_reaches_a_node_once(packed, tmp_path):
    assert packed.open().shared.apply(batch_of(["plum", "file"])).reasons.is_valid().to_pylist() == [
        True,
        False,
    ]
    [stored] = tmp_path.glob("out/work/models/*")
    stored.unlink()
    parcel._found_here.clear()  # the node's next worker
    assert packed.open().shared.files[0].path.read_text() == "plum\n"


def test_a_node_that_cannot_work_says_why(packed, tmp_path):
    with pytest.raises(RunError, match=r"and the driver 0\.0\.1"):
        replace(packed, version="0.0.1").open()
    with pytest.raises(RunError, match="does not see"):
        replace(packed, root=locate(tmp_path / "a disk of the driver's")).open()
