import pytest

from flows.services.launch import Service


@pytest.fixture(scope="module")
def prefect(tmp_path_factory):
    """Ask for it first, so that it starts beside the other servers."""
    with Service("Prefect", str(tmp_path_factory.mktemp("cache")), environment={}) as service:
        yield service
