import shutil

import pytest

from tests.releases.formats import fixtures_of


def pytest_generate_tests(metafunc):
    """A test that takes `stored` runs for every version of the format in its mark."""
    if mark := metafunc.definition.get_closest_marker("each_version_of"):
        folders = fixtures_of(*mark.args)
        metafunc.parametrize("stored", folders, ids=[folder.name for folder in folders], indirect=True)


@pytest.fixture
def stored(request, tmp_path, monkeypatch):
    """A copy of the fixture, as the working directory."""
    shutil.copytree(request.param, tmp_path / "stored")
    monkeypatch.chdir(tmp_path / "stored")
    return tmp_path / "stored"
