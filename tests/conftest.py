import os
import shutil
import signal
import tempfile

import pytest
from hypothesis import HealthCheck, settings

os.environ["HF_UPDATE_DOWNLOAD_COUNTS"] = "0"  # `datasets` would report each load to its makers
os.environ.setdefault("OMP_WAIT_POLICY", "passive")  # or idle threads spin on the other tests' core
if "PYTEST_XDIST_WORKER" in os.environ:  # a second thread would wait for that core at every small op
    os.environ.setdefault("OMP_NUM_THREADS", "1")

# Kernels compile on their first example, which no deadline could allow for.
settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("seeded")


def pytest_configure(config):
    # A shell's background job ignores Ctrl-C, and the commands under test would inherit that.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    if config.option.markexpr != "gpu":  # the other tests choose their own number of ranks
        os.environ["CUDA_VISIBLE_DEVICES"] = ""
    if not hasattr(config, "workerinput"):  # xdist's workers inherit it, and so all runs share their choices
        kernels = os.environ["CRAWLMILL_KERNELS"] = tempfile.mkdtemp(prefix="crawlmill-kernels-")
        config.add_cleanup(lambda: shutil.rmtree(kernels, ignore_errors=True))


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
