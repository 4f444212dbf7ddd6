"""`crawlmill serve` as users run it, on real Ray and Prefect. Starting them is slow, so this is one story."""

import json
import re
import stat
import sys
import time
from pathlib import Path

import httpx
import pytest

import flows  # noqa: F401  (turns off the usage reports of the `prefect` command too)
from tests.commands import CRAWLMILL, Command, eventually
from tests.flows.scheduled.helpers import FIRST, SECOND, SECRET, publish, write_config
from tests.runs import ledger
from tests.warcs import Fault, serve

REPOSITORY = Path(__file__).parents[3]
UNFINISHED = {"PENDING", "RUNNING", "CANCELLING"}


class Served(Command):
    def __init__(self, config):
        super().__init__([CRAWLMILL, "serve", config], "/", {"PREFECT_RUNNER_POLL_FREQUENCY": "1"})

    def connect(self):
        lines = self.process.stdout.readline() + self.process.stdout.readline()
        found = re.fullmatch(r"Dashboard: (\S+)\nPrefect: (\S+) \(its password is in (.+)\)\n", lines)
        assert found, lines + self.process.stderr.read()
        self.dashboard, self.ui, self.password_file = found[1], found[2], Path(found[3])
        self.password = self.password_file.read_text().strip()
        return self

    def listed(self, kind, **body):
        auth = tuple(self.password.split(":"))
        return httpx.post(f"{self.ui}api/{kind}/filter", json=body, auth=auth, timeout=60).json()

    def flow_runs(self):
        """Those that have left the schedule."""
        return self.listed("flow_runs", flow_runs={"state": {"type": {"not_any_": ["SCHEDULED"]}}})

    def until(self, condition):
        def holds():
            assert self.process.poll() is None, self.process.stderr.read()
            time.sleep(0.2)  # or the asking would take a core from the service
            return condition()

        return eventually(holds)


@pytest.fixture
def start():
    started = []
    yield lambda config: started.append(Served(config)) or started[-1].connect()
    for service in started:
        service.process.kill()


def test_new_snapshots_are_curated_unasked_and_a_killed_service_finishes_its_job(tmp_path, hook, start):
    out, mirror = tmp_path / "out", tmp_path / "mirror"
    publish(mirror, FIRST, [1, 2, 3])
    with serve(mirror) as server:
        keys = {
            "mirror": server.url,
            "webhook": hook.url,
            "set": {"monitor.bands.total": [0.9, 1], "read.timeout_seconds": 600},
            "dashboard": {"port": 0},
            "prefect": {"port": 0, "folder": "state"},
        }
        service = start(write_config(tmp_path, schedule="* * * * * */3", **keys))
        service.until((out / f"service/curated/{FIRST}.json").exists)
        assert "<html" in httpx.get(service.ui).text
        assert httpx.post(f"{service.ui}api/flow_runs/filter").status_code == 401
        assert stat.S_IMODE(service.password_file.stat().st_mode) == 0o600

        server.faults["00001.warc.gz"] = iter([Fault(silent=True)])
        publish(mirror, SECOND, [2, 4], [3, 5])
        service.until(lambda: server.gets("00001.warc.gz"))
        sockets = [c for p in service.processes() for c in p.net_connections() if c.status == "LISTEN"]
        assert len(sockets) > 4 and all(socket.laddr.ip.endswith(("127.0.0.1", "::1")) for socket in sockets)
        interrupted = {run["id"] for run in service.flow_runs() if run["state_type"] in UNFINISHED}
        assert len(interrupted) == 2  # the tick and its curation
        service.process.kill()
        first_life = service.finish(-9)
        eventually(lambda: not service.processes())
        assert not (out / SECOND / "manifest.json").exists()

        service = start(write_config(tmp_path, schedule="0 0 29 2 *", **keys))  # no tick can help it now
        deploy = deploy_to_a_work_pool(service, tmp_path)
        service.until((out / f"service/curated/{SECOND}.json").exists)
        service.until(lambda: not UNFINISHED & {run["state_type"] for run in service.flow_runs()})

    assert {row["twin_run"] for row in ledger(out / SECOND)} == {None, str(out / FIRST)}
    originals = {row["url"].rpartition("/")[2]: row["id"] for row in ledger(out / FIRST)}
    fates = {row["url"].rpartition("/")[2]: (row["stage"], row["twin"]) for row in ledger(out / SECOND)}
    seen = {seed: ("incremental_dedup", originals[seed]) for seed in "23"}
    assert fates == seen | {"4": (None, None), "5": (None, None)}

    runs = service.flow_runs()
    assert {run["id"] for run in runs if run["state_type"] == "CRASHED"} == interrupted
    service.until(lambda: not UNFINISHED & {task["state_type"] for task in service.listed("task_runs")})
    assert hook.events == [("crashed", "curate", None), ("yield_alarm", "curate", SECOND)]
    shown = httpx.get(f"{service.dashboard}api/runs", timeout=60).text
    assert f"out/{FIRST}" in shown and f"out/{SECOND}" in shown

    deploy.finish()
    deployments = service.listed("deployments")
    served = [one for one in deployments if one["name"] == "out"]
    assert [(one["paused"], one["global_concurrency_limit"]["active_slots"]) for one in served] == [
        (False, 0)
    ] * 2
    pooled = {one["entrypoint"].rpartition(".")[2]: one for one in deployments if one["work_pool_name"]}
    assert pooled.keys() == {"curate", "curate_and_train", "backfill"}
    assert all(one["parameters"] == {"config": str(tmp_path / "service.yaml")} for one in pooled.values())
    assert pooled["curate"]["concurrency_options"]["collision_strategy"] == "CANCEL_NEW"

    recorded = json.dumps([runs, deployments, service.listed("logs")])
    service.process.terminate()
    service.finish(0)
    eventually(lambda: not service.processes())
    assert f"Taking {SECOND}" in recorded and SECRET not in recorded + first_life.err + service.err


def deploy_to_a_work_pool(service, folder):
    auth = tuple(service.password.split(":"))
    pool = {"name": "pool", "type": "process"}
    httpx.post(f"{service.ui}api/work_pools/", json=pool, auth=auth, timeout=60).raise_for_status()
    environment = {
        "PREFECT_API_URL": f"{service.ui}api",
        "PREFECT_API_AUTH_STRING": service.password,
        "PREFECT_HOME": str(folder / "prefect-home"),
        "CRAWLMILL_WORK_POOL": "pool",
        "CRAWLMILL_CONFIG": str(folder / "service.yaml"),
    }
    call = [sys.executable, "-m", "prefect", "--no-prompt", "deploy", "--all"]
    return Command([*call, "--prefect-file", REPOSITORY / "prefect.yaml"], folder, environment)
