"""Two real Ray nodes and a real S3 server give what one local worker gives."""

import contextlib
import json
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest
import s3fs

from core import storage
from core.errors import RunError
from core.lease import Lease
from crawlmill.cli import main
from dashboard.catalog import Catalog
from flows.request import Call, Request
from pipeline.curate import curate
from pipeline.sources.file_systems import file_system
from pipeline.steps.cleaning import clean
from tests.cluster import ROOT, two_nodes
from tests.commands import CRAWLMILL, SAMPLE, Command, eventually
from tests.object_store import object_store
from tests.runs import documents, ledger, result_bytes, run, token_rows, words, write_jsonl
from tests.warcs import Fault, serve


@pytest.fixture(scope="module")
def store(prefect, sample_mirror):
    with object_store() as started:
        started.files.put(f"{sample_mirror}/", "commoncrawl/", recursive=True)
        yield started


@pytest.fixture(scope="module")
def cluster(prefect, store):
    with two_nodes(store.environment) as nodes:
        nodes.environment |= store.environment | {"PREFECT_API_URL": prefect.address()}
        yield nodes


@pytest.fixture
def s3(store, monkeypatch):
    """The store, for code in this process."""
    for name, value in store.environment.items():
        monkeypatch.setenv(name, value)
    s3fs.S3FileSystem.clear_instance_cache()
    return store


def is_busy(processes):
    with contextlib.suppress(psutil.Error):
        titles = ["".join(process.cmdline()) for process in processes]
        return any(title.startswith("ray::") and not title.startswith("ray::IDLE") for title in titles)


def test_a_node_killed_midway_costs_only_its_tasks(cluster, store, sample_run, tmp_path):
    call = [CRAWLMILL, *SAMPLE, "--mirror", "s3://commoncrawl", "--out", "s3://out/killed"]
    command = Command(call, tmp_path, cluster.environment)
    [first, *_] = eventually(lambda: store.files.glob("out/killed/work/phases/read-*/*.json"))
    winner = store.files.cat(first)
    eventually(lambda: is_busy(cluster.second_node_processes()) or command.process.poll() is not None)
    cluster.kill_second_node()
    assert not store.files.exists("out/killed/manifest.json")
    command.finish()
    cluster.add_node()
    assert result_bytes(store.fetched("out/killed", tmp_path / "copy")) == result_bytes(sample_run)
    assert store.files.cat(first) == winner
    assert not list(tmp_path.glob("s3*"))


def test_a_mirror_that_throttles_and_cuts_changes_nothing_and_gets_one_download_at_a_time(
    cluster, store, sample_mirror, sample_run, tmp_path
):
    trouble = [Fault(503), Fault(cut_after=3000), Fault(429, {"Retry-After": "0"}), Fault(cut_after=1)]
    with serve(sample_mirror, {f"sample-{n}.warc.gz": trouble for n in range(4)}) as server:
        settings = ["--set", "read.max_downloads=1", "--set", "read.backoff_seconds=0.1"]
        call = [CRAWLMILL, *SAMPLE, *settings, "--mirror", server.url, "--out", "s3://out/throttled"]
        Command(call, tmp_path, cluster.environment).finish()
    assert result_bytes(store.fetched("out/throttled", tmp_path / "copy")) == result_bytes(sample_run)
    asked = [path for method, path, _ in server.requests if method == "GET" and path.endswith(".warc.gz")]
    assert len(asked) == 4 * 5 and asked == sorted(
        asked, key=asked.index
    )  # no two files' requests interleave


FRAGILE_RUN = """
import dataclasses, sys
from flows.services.connect import connected
from tests import hazards, runs

changes = {"read.hang_seconds": 6, "tokenize.tokenizer": sys.argv[1]}
job = runs.prepare("in", "s3://out/fragile", only="minhash,pii", set=changes)
fragile = {"pii": hazards.FragilePii, "minhash": hazards.FragileMinHashOnActors}
job = dataclasses.replace(
    job,
    stages=[fragile[s.name](s.settings) if s.name in fragile else s for s in job.stages],
    tokenizer=hazards.FragileTokenizer(job.tokenizer.info, job.tokenizer.files),
)
with job.claimed() as lease, connected(2) as check:
    from flows.curation import run_flow
    run_flow(job, lease, None, check)
"""


def test_a_page_that_crashes_or_hangs_native_code_goes_alone(cluster, store, sample_run, tmp_path):
    marks = {"a": ["", "crash pii", "crash minhash", ""], "b": ["hang pii", "crash tokenize", ""]}
    for name, own in marks.items():
        write_jsonl(
            tmp_path / f"in/{name}.jsonl", [f"{mark} {words(f'{name}{n}', 30)}" for n, mark in enumerate(own)]
        )
    call = [sys.executable, "-c", FRAGILE_RUN, sample_run / "tokenizer"]
    Command(call, tmp_path, cluster.environment | {"PYTHONPATH": str(ROOT)}).finish()
    out = store.fetched("out/fragile", tmp_path / "copy")
    assert {
        row["url"][-3:]: (row["stage"], row["reason"], row["error"]) for row in ledger(out) if row["reason"]
    } == {
        "a/1": ("pii", "stage_crashed", "SIGSEGV"),
        "a/2": ("minhash", "stage_crashed", "SIGSEGV"),
        "b/0": ("pii", "stage_hung", "no answer in 6 seconds"),
        "b/1": ("tokenize", "stage_crashed", "SIGSEGV"),
    }
    assert len(documents(out)) == len(token_rows(out) + token_rows(out, "validation")) == 3
    stages = json.loads((out / "report.json").read_text())["stages"]
    assert [(stage["in"], stage["dropped"]) for stage in stages] == [(7, 0), (7, 0), (7, 1), (6, 2), (4, 1)]
    assert main(["why", str(out), "https://t.test/b/1"]) == 0


def test_inputs_index_reruns_and_readers_work_on_s3(s3, tmp_path, capsys):
    for name, seeds in (("a", range(4)), ("b", range(2, 7))):
        s3.files.put(
            str(write_jsonl(tmp_path / f"{name}.jsonl", [words(n, 60) for n in seeds])),
            f"out/in/{name}/x.jsonl",
        )
    options = {"only": "minhash", "index": "s3://out/index", "set": {"tokenize.vocab_size": 600}}
    assert run("s3://out/in/a", "s3://out/a", **options).documents == 4
    assert run("s3://out/in/b/*.jsonl", "s3://out/b", **options | {"only": "pii"}).documents == 3
    assert run("s3://out/in/b/*.jsonl", "s3://out/b", **options).documents == 3
    phases = {path.split("/")[4].partition("-")[0] for path in s3.files.find("out/b/work/phases")}
    assert len(s3.files.glob("out/b/work/phases/filter-*/*.json")) == 1 and "minhash_keys" in phases
    assert clean(storage.locate("s3://out/b")) > 0 and not s3.files.glob("out/b/work/**/*.arrows")

    assert main(["why", "s3://out/b", "https://t.test/b/0"]) == 0
    assert "kept by the run in s3://out/a" in capsys.readouterr().out
    assert main(["report", "s3://out/b", "--html", str(tmp_path / "page.html")]) == 0
    assert "seen_text" in (tmp_path / "page.html").read_text()
    shown = Catalog([storage.locate("s3://out/b"), storage.locate("s3://out/not-yet")]).curations()
    assert [(run.name, run.state) for run in shown] == [("b", "finished"), ("not-yet", "empty")]
    job = Request.check_mix(Call(["s3://out/a", "s3://out/b"], "s3://out/mixed", offline=True)).job()
    with job.claimed() as lease:
        assert curate(job, lease).documents == 7


def test_of_many_runs_one_gets_a_folder_on_s3(s3):
    def contend(path, start):
        start.wait()
        with contextlib.suppress(RunError):
            return Lease(path).__enter__()

    def race(number):
        path = storage.locate(f"s3://out/contended-{number}/lease.json")
        for dead_holder in (False, True):
            if dead_holder:
                storage.write_json(path, {"token": "x", "expires": 0})
            with ThreadPoolExecutor(6) as pool:
                [winner] = filter(None, pool.map(contend, [path] * 6, [threading.Barrier(6)] * 6))
            winner.check()
            winner.__exit__()

    with ThreadPoolExecutor(3) as races:  # side by side, as the losers mostly wait between their tries
        list(races.map(race, range(3)))


@pytest.mark.parametrize(
    ("changes", "out", "code", "message"),
    [
        ({}, "s3://mirror/x", 2, "--out s3://mirror/x cannot be listed"),
        ({"AWS_SECRET_ACCESS_KEY": "wrong"}, "s3://out/x", 2, "AWS_SECRET_ACCESS_KEY"),
        ({"CRAWLMILL_MIRROR_SECRET_ACCESS_KEY": "wrong"}, "s3://out/x", 1, "CRAWLMILL_MIRROR_ACCESS_KEY_ID"),
    ],
)
def test_wrong_credentials_are_named(s3, monkeypatch, capsys, changes, out, code, message):
    for name, value in changes.items():
        monkeypatch.setenv(name, value)
    assert main([*SAMPLE, "--mirror", "s3://commoncrawl", "--out", out]) == code
    assert message in capsys.readouterr().err


def test_common_crawls_bucket_is_never_sought_at_the_outputs_endpoint(s3, monkeypatch, capsys):
    monkeypatch.delenv("CRAWLMILL_MIRROR_ENDPOINT_URL")
    system, _ = file_system("s3://commoncrawl/crawl-data")  # opens no connection
    assert (system.endpoint_url, system.key) == ("https://s3.us-east-1.amazonaws.com", "mirror")
    assert main([*SAMPLE, "--mirror", "s3://commoncrawl", "--out", "s3://out/x"]) == 2
    assert "needs the network" in capsys.readouterr().err
