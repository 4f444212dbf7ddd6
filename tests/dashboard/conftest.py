import pytest

from tests.corpora import hostile_pages
from tests.dashboard.serving import client_of, curate_varied
from tests.runs import run, write_jsonl


@pytest.fixture(scope="session")
def varied_inputs(tmp_path_factory):
    return tmp_path_factory.mktemp("inputs") / "varied"


@pytest.fixture(scope="session")
def varied(varied_inputs, tmp_path_factory):
    """A finished run named `varied`. Do not write to it."""
    out = tmp_path_factory.mktemp("runs") / "varied"
    curate_varied(out, varied_inputs)
    return out


@pytest.fixture(scope="session")
def hostile(tmp_path_factory):
    folder = tmp_path_factory.mktemp("hostile")
    source = write_jsonl(folder / "<img src=x onerror=window.pwned=1>.jsonl", hostile_pages())
    out = folder / "<b>\"hostile'&run=x"
    lenient = {"gopher.min_stop_words": None, "gopher.min_alpha_words": None}
    run(source, out, only="line_dedup,minhash,gopher", skip="tokenize", set=lenient)
    return out


@pytest.fixture
def client(varied):
    return client_of(varied)
