import os
import signal
import subprocess
import time

import psutil
import pytest

from tests.infra.files import INFRA, output, refusal, run
from tests.infra.tools import ROOT

WITH_RAYLET = INFRA / "image/with-raylet"
SLOW_TO_STOP = "trap 'sleep 0.2; touch stopped; exit 7' TERM; touch started; while :; do sleep 0.05; done"


@pytest.mark.parametrize(
    "script", [WITH_RAYLET, INFRA / "slurm/curate.sbatch", ROOT / ".ci/tools"], ids=lambda path: path.name
)
def test_shellcheck_takes_the_script_and_refuses_a_mistake(script):
    output(run("shellcheck", script))
    assert "SC2086" in refusal(run("shellcheck", "-", input=script.read_text() + "ls $1\n"))


@pytest.fixture
def wrapped(tmp_path):
    """`with-raylet` around a command that has started, and the process that stands in for Ray."""
    (tmp_path / "ray").write_text("#!/bin/sh\necho $$ > pid; mv pid raylet; exec sleep 60\n")
    (tmp_path / "ray").chmod(0o755)
    environment = {"PATH": f"{tmp_path}:{os.environ['PATH']}", "RAY_ADDRESS": "127.0.0.1:1"}
    command = ["bash", WITH_RAYLET, "bash", "-c", f"trap 'exit 3' USR1; {SLOW_TO_STOP}"]
    with subprocess.Popen(command, cwd=tmp_path, env=environment, start_new_session=True) as process:
        try:
            while not ((tmp_path / "started").exists() and (tmp_path / "raylet").exists()):
                assert process.poll() is None
                time.sleep(0.02)
            yield process, psutil.Process(int((tmp_path / "raylet").read_text()))
        finally:
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGKILL)


def test_sigterm_reaches_the_command_which_gets_time_to_stop(wrapped, tmp_path):
    process, raylet = wrapped
    process.terminate()
    assert process.wait(20) == 7 and (tmp_path / "stopped").exists() and not raylet.is_running()


def test_the_command_stops_when_the_raylet_is_lost(wrapped, tmp_path):
    process, raylet = wrapped
    raylet.kill()
    assert process.wait(20) == 1 and (tmp_path / "stopped").exists()


def test_the_raylet_stops_when_the_command_ends(wrapped):
    process, raylet = wrapped
    (command,) = set(psutil.Process(process.pid).children()) - {raylet}
    command.send_signal(signal.SIGUSR1)
    assert process.wait(20) == 3 and not raylet.is_running()
