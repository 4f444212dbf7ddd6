"""The command as users run it, on real Ray and Prefect."""

import contextlib
import json
import os
import shutil
import signal
import subprocess
import sys
import time
import uuid
from pathlib import Path

import httpx
import psutil
import pytest

from flows.services.launch import Service
from tests.runs import ledger, result_bytes, write_jsonl
from tests.support import shared
from tests.warcs import Fault, serve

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


def test_two_workers_beside_a_users_own_modules_and_nothing_left_running(sample_mirror, sample_run, tmp_path):
    for name in ("pipeline", "tokenizer", "core", "flows", "classifiers", "dashboard"):
        (tmp_path / f"{name}.py").write_text("raise SystemExit('the wrong module')\n")
    call = [*SAMPLE, "--mirror", os.path.relpath(sample_mirror, tmp_path), "--out", "out", "--workers", 2]
    command = Command([CRAWLMILL, *call], tmp_path).finish()
    assert result_bytes(tmp_path / "out") == result_bytes(sample_run)
    assert "records/s" in command.err and "near_duplicate" in command.out and "tasks" not in command.out
    eventually(lambda: not command.processes())
    assert "up to date" in Command([sys.executable, "-m", "crawlmill", *call], tmp_path).finish().err


def test_a_run_killed_with_sigkill_leaves_no_process_and_resumes(sample_mirror, sample_run, tmp_path):
    call = [CRAWLMILL, *SAMPLE, "--mirror", sample_mirror, "--out", tmp_path]
    command = Command([*call, "--workers", 2], tmp_path)
    committed = eventually(lambda: list(tmp_path.glob("work/phases/read-*/*.json")))
    sockets = [
        c for process in command.processes() for c in process.net_connections() if c.status == "LISTEN"
    ]
    command.process.kill()
    command.finish(-9)
    assert len(sockets) > 3 and all(socket.laddr.ip.endswith(("127.0.0.1", "::1")) for socket in sockets)
    eventually(lambda: not command.processes())
    assert not (tmp_path / "manifest.json").exists()

    winner = committed[0].read_bytes()
    Command([*call, "--workers", 1], tmp_path).finish()
    assert result_bytes(tmp_path) == result_bytes(sample_run)
    assert committed[0].read_bytes() == winner


@pytest.mark.parametrize(
    ("victim", "sent", "code", "message"),
    [
        ("driver", signal.SIGINT, 130, "interrupted"),
        ("driver", signal.SIGTERM, 130, "interrupted"),
        ("ray", signal.SIGKILL, 1, "Ray has died"),
    ],
)
def test_a_signal_ends_the_run_plainly_and_leaves_nothing(
    sample_mirror, tmp_path, victim, sent, code, message
):
    (tmp_path / "temp").mkdir()
    with serve(sample_mirror, {".warc.gz": [Fault(silent=True)] * 9}) as server:
        call = [CRAWLMILL, *SAMPLE, "--mirror", server.url, "--out", "out", "--workers", 1]
        command = Command(call, tmp_path, {"TMPDIR": str(tmp_path / "temp")})
        eventually(lambda: server.gets(".warc.gz"))
        driver = psutil.Process(command.process.pid)
        [ray] = [child for child in driver.children() if "ray" in child.cmdline()]
        {"driver": driver, "ray": ray}[victim].send_signal(sent)
        assert message in command.finish(code).err
    eventually(lambda: not command.processes())
    assert not list((tmp_path / "temp").glob("crawlmill-*"))


def test_the_python_api_runs_twice_in_one_process(tmp_path):
    write_jsonl(tmp_path / "a.jsonl", ["one <|endoftext|> text", "another", "another"])
    (tmp_path / "script.py").write_text(
        "import crawlmill\n"
        "for out, only in (('first', 'minhash'), ('second', ['pii'])):\n"
        "    print(crawlmill.run('a.jsonl', out, only=only, offline=True, workers=1).documents)\n"
    )
    assert Command([sys.executable, "script.py"], tmp_path).finish().out == "2\n3\n"


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    """The environment that names a Ray and a Prefect which someone else started."""
    token = {
        "RAY_AUTH_MODE": "token",
        "RAY_AUTH_TOKEN": uuid.uuid4().hex,
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    }
    with (
        Service("Prefect", str(tmp_path_factory.mktemp("cache")), environment={}) as prefect,
        Service("Ray", "2", environment=token) as ray,
    ):
        yield {"PREFECT_API_URL": prefect.address(), "RAY_ADDRESS": ray.address(), **token}


def prefect_runs(running, kind):
    return httpx.post(f"{running['PREFECT_API_URL']}/{kind}/filter", json={}, timeout=60).json()


def test_named_services_record_a_failed_flow_and_its_resumption(running, sample_mirror, sample_run, tmp_path):
    faults = {"sample-1.warc.gz": [Fault(503), Fault(cut_after=5000)], "sample-2.warc.gz": [Fault(404)]}
    with serve(sample_mirror, faults) as server:
        call = [CRAWLMILL, *SAMPLE, "--mirror", server.url, "--out", tmp_path]
        failed = Command(call, tmp_path, running).finish(1)
        assert "sample-2.warc.gz" in failed.err and not failed.out
        assert not (tmp_path / "manifest.json").exists()
        Command(call, tmp_path, running).finish()
        assert [len(server.gets(f"sample-{n}.warc.gz")) for n in range(4)] == [1, 3, 2, 1]
    assert result_bytes(tmp_path) == result_bytes(sample_run)

    ours = [run for run in prefect_runs(running, "flow_runs") if run["parameters"]["out"] == str(tmp_path)]
    assert sorted(run["state_type"] for run in ours) == ["COMPLETED", "FAILED"]
    eventually(
        lambda: any(run["name"].startswith("minhash keys") for run in prefect_runs(running, "task_runs"))
    )


def test_the_flow_run_shows_the_yield_and_an_alarm_fails_it_before_training(running, tmp_path):
    source = write_jsonl(tmp_path / "a.jsonl", ["one text", "one text", "one text", "another"])
    call = [CRAWLMILL, "run", source, "--out", "out", "--offline", "--only", "minhash", "--train", "tiny"]
    alarm = ["--set", "monitor.bands.minhash=[0.9,1]", "--set", "monitor.on_alarm=fail"]
    message = "minhash kept 50.0% (2 of 4), outside its band of 90% to 100%"
    assert message in Command([*call, *alarm], tmp_path, running).finish(1).err
    assert (tmp_path / "out/manifest.json").exists() and not (tmp_path / "out/pretrain").exists()

    [flow] = [
        r for r in prefect_runs(running, "flow_runs") if r["parameters"]["out"] == str(tmp_path / "out")
    ]
    assert (flow["state_type"], flow["tags"]) == ("FAILED", ["yield-alarm"])
    own = [
        artifact for artifact in prefect_runs(running, "artifacts") if artifact["flow_run_id"] == flow["id"]
    ]
    tables = {artifact["key"]: json.loads(artifact["data"]) for artifact in own if artifact["key"]}
    assert [row["kept"] for row in tables["crawlmill-yield"]] == ["4", "4", "2", "2"]
    assert [row["message"] for row in tables["crawlmill-yield-alarms"]] == [message]


def test_the_real_mirror_gives_the_same_from_a_folder_and_over_http(running, tmp_path):
    subprocess.run([sys.executable, shared("tools/make_snapshot.py"), tmp_path / "mirror"], check=True)
    (tmp_path / "models").mkdir()
    shutil.copy(shared("data/models/lid.176.ftz"), tmp_path / "models")
    environment = running | {"CRAWLMILL_MODELS": str(tmp_path / "models")}
    call = [CRAWLMILL, "run", "latest", "--recipe", "fineweb"]
    Command([*call, "--mirror", "mirror", "--out", "folder", "--workers", 1], tmp_path, environment).finish()
    with serve(tmp_path / "mirror") as server:
        Command(
            [*call, "--mirror", server.url, "--out", "http", "--workers", 2], tmp_path, environment
        ).finish()
    assert len(ledger(tmp_path / "folder")) == 2487
    assert result_bytes(tmp_path / "folder") == result_bytes(tmp_path / "http")
    report = json.loads((tmp_path / "http/report.json").read_text())
    assert report["documents"] >= 0.9 * 1016  # datatrove keeps 1,016
    assert report["tokenizer"]["vocab_size"] == 50_257


def test_a_prefect_url_with_no_server_is_named(running, tmp_path):
    with serve(tmp_path) as closed:
        pass
    source = write_jsonl(tmp_path / "a.jsonl", ["text"])
    environment = running | {"PREFECT_API_URL": f"{closed.url}/api"}
    command = Command([CRAWLMILL, "run", source, "--out", "out", "--offline"], tmp_path, environment)
    assert "PREFECT_API_URL" in command.finish(1).err
