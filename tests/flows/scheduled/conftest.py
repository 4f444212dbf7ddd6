import pytest

from tests.flows.scheduled.helpers import receiver


@pytest.fixture(autouse=True)
def no_webhook_of_the_user(monkeypatch):
    monkeypatch.delenv("CRAWLMILL_WEBHOOK", raising=False)


@pytest.fixture
def hook():
    with receiver() as server:
        yield server
