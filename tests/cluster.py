"""A real Ray cluster of two nodes, on loopback.

A process of its own hosts the nodes, and lives until its standard input closes. That happens however
the test ends, `kill -9` included, so nothing is left behind.
"""

import contextlib
import json
import os
import queue
import secrets
import shutil
import signal
import site
import subprocess
import sys
import tempfile
import threading
from pathlib import Path

import psutil

ROOT = Path(__file__).resolve().parents[1]
MARK = "CRAWLMILL_TEST_CLUSTER"
QUIET = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "disabled",
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # keeps Ray on loopback, on Linux too
    "AWS_EC2_METADATA_DISABLED": "true",
    "DO_NOT_TRACK": "1",
}
NOT_INHERITED = ("RAY_", "PREFECT_", "XDG_CACHE_HOME", "CRAWLMILL_MODELS")  # so that caches follow HOME
ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "RAYON_NUM_THREADS"), "1")
NODE = {"num_cpus": 1, "num_gpus": 0, "object_store_memory": 80 << 20, "node_ip_address": "127.0.0.1"}
HEAD = {"include_dashboard": False, "include_log_monitor": False, "no_monitor": True}
# A killed node refuses its checks at once. The long time-out spares one that is only short of CPU.
QUICK_DETECTION = {
    "health_check_initial_delay_ms": 0,
    "health_check_period_ms": 300,
    "health_check_timeout_ms": 10_000,
    "health_check_failure_threshold": 3,
}


class Cluster:
    """`environment` is for a command that joins it. `homes` has each node's HOME, dead ones' too."""

    def __init__(self, host, log, access):
        self._host, self._log, self.homes = host, log, []
        self.environment = access | {"RAY_ADDRESS": self._start_node()["address"]}
        self.add_node()

    def add_node(self):
        """It is the second node from now on."""
        self._second = psutil.Process(self._start_node()["raylet"])

    def second_node_processes(self):
        """Its raylet and all below. A worker's `cmdline()` starts with `ray::IDLE`, or `ray::` and a task."""
        return [self._second, *self._second.children(recursive=True)] if self._second else []

    def kill_second_node(self):
        self._second.suspend()  # so that it starts no worker that the list would miss
        _kill(self.second_node_processes())
        self._second = None

    def processes(self):
        """Of every node, orphans too."""
        return _marked(str(self._log.parent))

    def _start_node(self):
        home = self._log.parent / f"node-{len(self.homes)}"
        (home / "tmp").mkdir(parents=True)
        (home / "ray_bootstrap_config.yaml").write_text("{}")
        self.homes.append(home)
        print(home, file=self._host.stdin, flush=True)
        line = self._host.stdout.readline()
        assert line, f"the cluster's host has died:\n{self._log.read_text(errors='replace')}"
        return json.loads(line)


@contextlib.contextmanager
def two_nodes(environment=None):
    """Each node has one CPU, a HOME with its own TMPDIR and cache, and `environment` among its variables."""
    folder = Path(tempfile.mkdtemp(prefix="cluster-", dir="/tmp"))  # a socket's path may have only 104 bytes
    (folder / "ray_bootstrap_config.yaml").write_text("{}")  # or Ray asks cloud metadata addresses
    access = QUIET | {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": secrets.token_hex(32)}
    inherited = {k: v for k, v in os.environ.items() if not k.startswith(NOT_INHERITED)}
    private = dict.fromkeys(("HOME", "TMPDIR", "RAY_TMPDIR", MARK), str(folder)) | {
        "PYTHONUSERBASE": site.getuserbase(),
        "PYTHONPATH": str(ROOT),
        "SPT_NOENV": "1",  # or a worker's title overwrites the mark
    }
    with (folder / "log").open("wb") as log:
        host = subprocess.Popen(
            [sys.executable, "-m", "tests.cluster"],
            cwd=folder,
            env=inherited | ONE_THREAD | private | access | (environment or {}),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=log,
            text=True,
            start_new_session=True,
        )
    try:
        with host:  # closes its input, and waits
            yield Cluster(host, folder / "log", access)
    finally:
        _clean_up(folder)  # a host that was itself killed has not


def _marked(mark):
    found = []
    for process in psutil.process_iter():
        with contextlib.suppress(psutil.Error):
            if process.pid != os.getpid() and process.environ().get(MARK) == mark:
                found.append(process)
    return found


def _kill(processes):
    for process in processes:
        with contextlib.suppress(psutil.Error):
            process.kill()


def _clean_up(folder):
    while left := _marked(str(folder)):
        _kill(left)
    shutil.rmtree(folder, ignore_errors=True)


def _listen(requests):
    for line in sys.stdin:
        requests.put(line.strip())
    _kill(psutil.Process().children(recursive=True))
    _clean_up(Path(os.environ[MARK]))
    os.killpg(0, signal.SIGKILL)


def _host():
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # whatever Ray prints goes to the log
    requests = queue.SimpleQueue()
    threading.Thread(target=_listen, args=(requests,), daemon=True).start()
    from ray import cluster_utils

    cluster = cluster_utils.Cluster()
    while home := requests.get():
        os.environ.update(HOME=home, TMPDIR=f"{home}/tmp")
        head = {} if cluster.head_node else HEAD | {"_system_config": QUICK_DETECTION}
        [raylet] = cluster.add_node(**NODE, **head).all_processes["raylet"]
        print(
            json.dumps({"address": cluster.address, "raylet": raylet.process.pid}), file=answers, flush=True
        )


if __name__ == "__main__":
    _host()
