"""Run the command in a process of its own, and ask the services that it used."""

import contextlib
import os
import subprocess
import sys
import time
import uuid
from pathlib import Path

import httpx
import psutil

from flows.services.launch import Service

CRAWLMILL = str(Path(sys.executable).with_name("crawlmill"))
SAMPLE = ["run", "latest", "--offline", "--set", "language.model=py3langid"]


class Command:
    """Marks its environment, so that every process it starts can be found, orphans too."""

    def __init__(self, arguments, cwd, environment=None):
        self.mark = uuid.uuid4().hex
        own = {k: v for k, v in os.environ.items() if k not in ("RAY_ADDRESS", "PREFECT_API_URL")}
        self.process = subprocess.Popen(
            [str(argument) for argument in arguments],
            cwd=cwd,
            env=own | {"CRAWLMILL_TEST_MARK": self.mark, "SPT_NOENV": "1"} | (environment or {}),
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )

    def finish(self, expected=0):
        self.out, self.err = self.process.communicate(timeout=900)
        assert self.process.returncode == expected, self.err
        assert "Traceback" not in self.err
        return self

    def processes(self):
        found = []
        for process in psutil.process_iter():
            with contextlib.suppress(psutil.Error):
                if process.environ().get("CRAWLMILL_TEST_MARK") == self.mark:
                    found.append(process)
        return found


def eventually(condition):
    deadline = time.monotonic() + 300
    while not (value := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return value


@contextlib.contextmanager
def named_ray(**environment):
    """A Ray that someone else has started, and the variables that name it."""
    access = {
        "RAY_AUTH_MODE": "token",
        "RAY_AUTH_TOKEN": uuid.uuid4().hex,
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # on loopback
    }
    with Service("Ray", "2", environment=access | environment) as ray:
        yield ray, access | {"RAY_ADDRESS": ray.address()}


def flow_runs(prefect, out):
    """Of one test, as all share the server."""
    runs = _listed(prefect, "flow_runs", sort="START_TIME_DESC")
    return [run for run in runs if run["parameters"].get("out") == str(out)]


def parts_of_flows(prefect, out, kind):
    """The task_runs or artifacts of `flow_runs`."""
    ids = [run["id"] for run in flow_runs(prefect, out)]
    return _listed(prefect, kind, flow_runs={"id": {"any_": ids}})


def _listed(prefect, kind, **query):
    return httpx.post(f"{prefect.address()}/{kind}/filter", json=query, timeout=60).raise_for_status().json()
