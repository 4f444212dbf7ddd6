"""The command as users run it, on real Ray and Prefect."""

import json
import os
import shutil
import signal
import subprocess
import sys

import psutil
import pytest

from flows.request import Call, Request
from pipeline.curate import curate
from tests.commands import CRAWLMILL, SAMPLE, Command, eventually, flow_runs, parts_of_flows
from tests.runs import ledger, result_bytes, token_rows, write_jsonl
from tests.support import shared
from tests.warcs import Fault, serve


def test_two_workers_beside_a_users_own_modules_and_nothing_left_running(sample_mirror, sample_run, tmp_path):
    for name in ("pipeline", "tokenizer", "core", "flows", "classifiers", "dashboard"):
        (tmp_path / f"{name}.py").write_text("raise SystemExit('the wrong module')\n")
    call = [*SAMPLE, "--mirror", os.path.relpath(sample_mirror, tmp_path), "--out", "out", "--workers", 2]
    command = Command([CRAWLMILL, *call], tmp_path).finish()
    assert result_bytes(tmp_path / "out") == result_bytes(sample_run)
    assert "records/s" in command.err and "near_duplicate" in command.out and "tasks" not in command.out
    eventually(lambda: not command.processes())
    assert "up to date" in Command([sys.executable, "-m", "crawlmill", *call], tmp_path).finish().err


def test_a_run_killed_with_sigkill_leaves_no_process_and_resumes(
    services, sample_mirror, sample_run, tmp_path
):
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
    Command([*call, "--workers", 1], tmp_path, services).finish()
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
    prefect, sample_mirror, tmp_path, victim, sent, code, message
):
    (tmp_path / "temp").mkdir()
    # A Prefect of the run's own ends in the same way whatever the signal, and is slow to start.
    named = {} if sent == signal.SIGINT else {"PREFECT_API_URL": prefect.address()}
    with serve(sample_mirror, {".warc.gz": [Fault(silent=True)] * 9}) as server:
        call = [CRAWLMILL, *SAMPLE, "--mirror", server.url, "--out", "out", "--workers", 1]
        command = Command(call, tmp_path, named | {"TMPDIR": str(tmp_path / "temp")})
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
    end = json.loads((tmp_path / "first/manifest.json").read_text())["tokenizer"]["end_of_text_id"]
    rows = token_rows(tmp_path / "first") + token_rows(tmp_path / "first", "validation")
    assert [row["input_ids"].index(end) + 1 - len(row["input_ids"]) for row in rows] == [0, 0]


def test_named_services_record_a_failed_flow_and_its_resumption(
    prefect, services, sample_mirror, sample_run, tmp_path
):
    faults = {"sample-1.warc.gz": [Fault(503), Fault(cut_after=5000)], "sample-2.warc.gz": [Fault(404)]}
    with serve(sample_mirror, faults) as server:
        call = [CRAWLMILL, *SAMPLE, "--mirror", server.url, "--out", tmp_path]
        failed = Command(call, tmp_path, services).finish(1)
        assert "sample-2.warc.gz" in failed.err and not failed.out
        assert not (tmp_path / "manifest.json").exists()
        Command(call, tmp_path, services).finish()
        assert [len(server.gets(f"sample-{n}.warc.gz")) for n in range(4)] == [1, 3, 2, 1]
    assert result_bytes(tmp_path) == result_bytes(sample_run)

    assert sorted(run["state_type"] for run in flow_runs(prefect, tmp_path)) == ["COMPLETED", "FAILED"]
    eventually(
        lambda: any("minhash keys" in run["name"] for run in parts_of_flows(prefect, tmp_path, "task_runs"))
    )


def test_the_flow_run_shows_the_yield_and_an_alarm_fails_it_before_training(prefect, services, tmp_path):
    source = write_jsonl(tmp_path / "a.jsonl", ["one text", "one text", "one text", "another"])
    call = [CRAWLMILL, "run", source, "--out", "out", "--offline", "--only", "minhash", "--train", "tiny"]
    alarm = ["--set", "monitor.bands.minhash=[0.9,1]", "--set", "monitor.on_alarm=fail"]
    message = "minhash kept 50.0% (2 of 4), outside its band of 90% to 100%"
    assert message in Command([*call, *alarm], tmp_path, services).finish(1).err
    assert (tmp_path / "out/manifest.json").exists() and not (tmp_path / "out/pretrain").exists()

    [flow] = flow_runs(prefect, tmp_path / "out")
    assert (flow["state_type"], flow["tags"]) == ("FAILED", ["yield-alarm"])
    own = parts_of_flows(prefect, tmp_path / "out", "artifacts")
    tables = {artifact["key"]: json.loads(artifact["data"]) for artifact in own if artifact["key"]}
    assert [row["kept"] for row in tables["crawlmill-yield"]] == ["4", "4", "2", "2"]
    assert [row["message"] for row in tables["crawlmill-yield-alarms"]] == [message]


def test_the_real_mirror_gives_the_same_from_a_folder_and_over_http(services, tmp_path, monkeypatch):
    subprocess.run([sys.executable, shared("tools/make_snapshot.py"), tmp_path / "mirror"], check=True)
    (tmp_path / "models").mkdir()
    shutil.copy(shared("data/models/lid.176.ftz"), tmp_path / "models")
    monkeypatch.setenv("CRAWLMILL_MODELS", str(tmp_path / "models"))
    job = Request.check(
        Call("latest", tmp_path / "folder", "fineweb", workers=1, mirror=tmp_path / "mirror")
    ).job()
    with job.claimed() as lease:
        curate(job, lease)
    with serve(tmp_path / "mirror") as server:
        call = [CRAWLMILL, "run", "latest", "--recipe", "fineweb", "--mirror", server.url, "--out", "http"]
        Command([*call, "--workers", 2], tmp_path, services).finish()
    assert len(ledger(tmp_path / "folder")) == 2487
    assert result_bytes(tmp_path / "folder") == result_bytes(tmp_path / "http")
    report = json.loads((tmp_path / "http/report.json").read_text())
    assert report["documents"] >= 0.9 * 1016  # datatrove keeps 1,016
    assert report["tokenizer"]["vocab_size"] == 50_257


def test_a_prefect_url_with_no_server_is_named(services, tmp_path):
    with serve(tmp_path) as closed:
        pass
    source = write_jsonl(tmp_path / "a.jsonl", ["text"])
    environment = services | {"PREFECT_API_URL": f"{closed.url}/api"}
    command = Command([CRAWLMILL, "run", source, "--out", "out", "--offline"], tmp_path, environment)
    assert "PREFECT_API_URL" in command.finish(1).err
