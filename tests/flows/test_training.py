"""Training on one node that declares logical GPUs, and on two. `make train` runs all the stages."""

import json
import os
import shutil
import signal
import subprocess
from unittest import mock

import psutil
import pytest
import torch

from crawlmill.cli import main
from tests.cluster import two_nodes
from tests.commands import CRAWLMILL, Command, eventually, named_ray, parts_of_flows
from tests.runs import run, words, write_jsonl
from tests.training import runs

ENDLESS = ["--set", "pretrain.steps=100000", "--set", "pretrain.checkpoint_every=100000", "--yes"]


@pytest.fixture(scope="module")
def gpu_node(prefect):
    gpus = {"RAY_OVERRIDE_RESOURCES": '{"GPU": 3}', "CUDA_VISIBLE_DEVICES": "70,71,72"}  # none is real
    with named_ray(**gpus) as (ray, environment):
        yield environment | {"PREFECT_API_URL": prefect.address()}, ray


@pytest.fixture(scope="module")
def cluster(prefect):
    with two_nodes() as nodes:
        nodes.environment["PREFECT_API_URL"] = prefect.address()
        yield nodes


@pytest.fixture
def start(tmp_path):
    """Starts the command on a folder that is already curated."""
    source = write_jsonl(tmp_path / "a.jsonl", [words(seed, 50) for seed in range(30)])
    run(source, tmp_path / "out", only="extract", set={"tokenize.vocab_size": 512})
    call = [CRAWLMILL, "run", "a.jsonl", "--out", "out", "--offline", "--only", "extract", "--train", "tiny"]
    started = []

    def command(environment, *flags, under=()):
        arguments = [*under, *call, "--set", "tokenize.vocab_size=512", *flags]
        started.append(Command(arguments, tmp_path, environment))
        return started[-1]

    yield command
    for leftover in started:
        leftover.process.kill()


def wait_for_step(number, command, out):
    eventually(lambda: command.process.poll() is not None or steps(out) >= number)
    assert command.process.poll() is None, command.process.stderr.read()


def ranks_among(processes):
    return [each for each in processes if "multiprocessing.forkserver" in str(each.parent().cmdline())]


def listening(processes):
    sockets = (socket for process in processes for socket in process.net_connections())
    return [socket.laddr.ip for socket in sockets if socket.status == "LISTEN"]


def steps(out):
    path = out / "pretrain/metrics.jsonl"
    return path.read_text().count("\n") if path.exists() else 0


def test_the_last_stages_preflight_comes_before_any_training(gpu_node, start, tmp_path):
    chat = {"messages": [{"role": "user", "content": words(0, 400)}, {"role": "assistant", "content": "No"}]}
    write_jsonl(tmp_path / "long.jsonl", [chat])
    assert "long.jsonl" in start(gpu_node[0], "--sft", "long.jsonl").finish(2).err
    assert not steps(tmp_path / "out")


def test_ranks_hold_their_gpus_until_sigterm_ends_in_a_checkpoint(prefect, gpu_node, start, tmp_path):
    command = start(gpu_node[0], "--ranks", 2, *ENDLESS)
    wait_for_step(1, command, tmp_path / "out")
    ranks = ranks_among(psutil.Process(gpu_node[1].process.pid).children(recursive=True))
    assert set(listening(ranks)) == {"127.0.0.1"}
    assert [rank.environ()["CUDA_VISIBLE_DEVICES"].count("7") for rank in ranks] == [2, 2]
    command.process.send_signal(signal.SIGTERM)
    assert "will use the CPU" in command.finish(130).err and "step 1" in command.err
    [state] = (tmp_path / "out/pretrain/checkpoints").glob("*/checkpoint.json")
    assert json.loads(state.read_text())["step"] == steps(tmp_path / "out")
    assert not psutil.wait_procs(ranks, timeout=60)[1]
    tasks = eventually(lambda: parts_of_flows(prefect, tmp_path / "out", "task_runs"))
    assert {"preflight", "pretrain"} <= {task["name"].split("-")[0] for task in tasks}


def test_two_nodes_give_one_nodes_result_though_one_is_lost_and_replaced(cluster, start, tmp_path):
    settings = ["steps=30", "checkpoint_every=4", "sequence_length=32", "batch_tokens=160"]
    flags = ["--ranks", "2", "--yes", *(f"--set=pretrain.{setting}" for setting in settings)]
    command, two, one = start(cluster.environment, *flags), tmp_path / "out/pretrain", tmp_path / "one"
    wait_for_step(1, command, tmp_path / "out")
    [rank] = ranks_among(cluster.second_node_processes())
    wait_for_step(9, command, tmp_path / "out")  # by when the first checkpoint is whole
    rank.suspend()  # so that the run cannot finish while the node is being killed
    cluster.kill_second_node()
    reached = steps(tmp_path / "out")
    cluster.add_node()
    assert "2 rank(s) on CPU over 2 nodes" in command.finish().err
    [interruption], [resumed] = runs.events(two, "interrupted"), runs.events(two, "resumed")
    assert interruption["cause"].endswith("were lost") and reached - 8 <= resumed["step"] <= reached < 30

    call = ["train", "pretrain", "--preset", "tiny", "--data", str(tmp_path / "out"), "--out", str(one)]
    with mock.patch.dict(os.environ, OMP_NUM_THREADS="1"):  # as on nodes of one CPU
        assert main([*call, *flags]) == 0
    assert runs.metrics(two, "loss") == runs.metrics(one, "loss")
    torch.testing.assert_close(runs.weights(two), runs.weights(one), atol=0, rtol=0)


def test_a_killed_driver_leaves_no_rank_on_either_node(cluster, start, tmp_path):
    command = start(cluster.environment, "--ranks", 2, *ENDLESS)
    wait_for_step(1, command, tmp_path / "out")
    ranks = ranks_among(cluster.processes())
    assert set(listening(ranks)) == {"127.0.0.1"}  # the nodes' own address, the rendezvous included
    command.process.kill()
    command.finish(-9)
    assert len(ranks) == 2 and not psutil.wait_procs(ranks, timeout=60)[1]


def test_a_folder_that_the_nodes_do_not_share_is_refused_before_curation(cluster, start, tmp_path):
    shutil.rmtree(tmp_path / "out")
    (tmp_path / "out").mkdir()
    own_disk = ["unshare", "-rm", "sh", "-c", 'mount -t tmpfs none out && exec "$@"', "sh"]
    if not shutil.which("unshare") or subprocess.run([*own_disk, "true"], cwd=tmp_path).returncode:
        pytest.skip("needs a mount namespace, to give the driver a disk of its own")
    command = start(cluster.environment, under=own_disk).finish(2)
    assert f"does not see this machine's {tmp_path / 'out'}" in command.err and "same path" in command.err
    assert not command.out  # where curation would have put its report
