import contextlib
import functools
import gc
import os
import shutil
import signal
import tempfile

import platformdirs
import pytest
from hypothesis import HealthCheck, settings

from core.collector import collect_rarely

# They start first, so that neither worker is left alone with one at the end.
SLOWEST = ("tests/flows/test_", "test_train_command", "test_real_model", "test_browser", "test_serve")
_shared = contextlib.ExitStack()

os.environ["HF_UPDATE_DOWNLOAD_COUNTS"] = "0"  # `datasets` would report each load to its makers
os.environ.setdefault("OMP_WAIT_POLICY", "passive")  # or idle threads spin on the other tests' core
os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")  # as the command gives its ranks
if "PYTEST_XDIST_WORKER" in os.environ:  # a second thread would wait for that core at every small op
    os.environ.setdefault("OMP_NUM_THREADS", "1")

# Kernels compile on their first example, which no deadline could allow for.
settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("seeded")


def pytest_configure(config):
    collect_rarely()
    config.option.loadscopereorder = False  # xdist would start the files with the most tests first
    # A shell's background job ignores Ctrl-C, and the commands under test would inherit that.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    if config.option.markexpr != "gpu":  # the other tests choose their own number of ranks
        os.environ["CUDA_VISIBLE_DEVICES"] = ""
    if not hasattr(config, "workerinput"):  # xdist's workers inherit it, and so all runs share their choices
        kernels = os.environ["CRAWLMILL_KERNELS"] = tempfile.mkdtemp(prefix="crawlmill-kernels-")
        config.add_cleanup(lambda: shutil.rmtree(kernels, ignore_errors=True))


def is_slow(item):
    return any(name in item.nodeid.partition("::")[0] for name in SLOWEST)


def pytest_collection_modifyitems(items):
    items.sort(key=is_slow, reverse=True)
    gc.freeze()  # every library is loaded by now, and no collection need walk them


@pytest.hookimpl(trylast=True)
def pytest_runtest_teardown(item, nextitem):
    """The slowest files share one Prefect, which would cost CPU if it idled through all the others."""
    if not nextitem or (nextitem.path != item.path and not is_slow(nextitem)):
        _shared.close()
        _prefect_server.cache_clear()


@functools.cache
def _prefect_server():
    from flows.services.launch import Service

    cache = platformdirs.user_cache_path("crawlmill")
    return _shared.enter_context(Service("Prefect", str(cache), environment={}))


@pytest.fixture(scope="module")
def prefect():
    """Ask for it first, so that it starts beside the other servers."""
    return _prefect_server()


@pytest.fixture(scope="module")
def services(prefect):
    """The environment that names a Ray and a Prefect which someone else started. An idle Ray costs CPU."""
    from tests.commands import named_ray

    with named_ray() as (_, environment):
        yield environment | {"PREFECT_API_URL": prefect.address()}


@pytest.fixture(scope="session")
def sample_mirror(tmp_path_factory):
    from pipeline.sample.mirror import write_mirror

    folder = tmp_path_factory.mktemp("sample-mirror")
    write_mirror(folder)
    return folder


@pytest.fixture(scope="session")
def sample_run(sample_mirror, tmp_path_factory):
    """The folder of the sample's run, as `make crawl-snapshot` configures it. Do not write to it."""
    from tests.runs import run

    out = tmp_path_factory.mktemp("sample-run")
    run("latest", out, mirror=sample_mirror, set={"language.model": "py3langid"})
    return out
