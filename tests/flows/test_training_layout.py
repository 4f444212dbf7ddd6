"""How ranks are spread over nodes, and what the preflight then counts on."""

import dataclasses

import pytest

from core.errors import RunError, UsageError
from flows.reservation.layout import Layout, Node, training_nodes
from flows.reservation.shared_folders import SharedFolders
from training.config.presets import load_settings
from training.launch.hardware import Hardware
from training.launch.memory import Memory, fit_micro_batch

GB = 10**9


def gpu_node(name, gpus, memory=80, kind="A100"):
    node = Node(name, name, gpus, 32, (f"accelerator_type:{kind}",))
    return {node: Hardware("cuda", kind, gpus, memory * GB)}


def cpu_node(name, cpus, memory=64):
    return {Node(name, name, 0, cpus): Hardware("cpu", "CPU", 64, memory * GB)}


@pytest.mark.parametrize(
    ("ranks", "spread"), [(None, [8, 8, 4]), (1, [1]), (8, [8]), (9, [8, 1]), (18, [8, 8, 2])]
)
def test_ranks_fill_the_fewest_nodes_and_default_to_every_gpu(ranks, spread):
    layout = Layout.of(gpu_node("a", 4) | gpu_node("b", 8) | gpu_node("c", 8), ranks)
    assert [rank for part in layout.parts for rank in part.ranks] == list(range(sum(spread)))
    assert [part.resources(1) for part in layout.parts] == [
        {"GPU": count, "CPU": count, "accelerator_type:A100": 0.001} for count in spread
    ]
    assert layout.hardware.nodes == len(spread) and layout.hardware.count >= layout.ranks == sum(spread)


def test_without_gpus_one_rank_gets_the_cores_that_ray_has_on_one_node():
    layout = Layout.of(cpu_node("a", 4) | cpu_node("b", 16), None)
    assert (layout.ranks, layout.hardware.count, layout.hardware.nodes) == (1, 16, 1)


def test_only_nodes_with_the_largest_ones_type_of_gpu_train():
    nodes = cpu_node("head", 64) | gpu_node("a", 8) | gpu_node("b", 4, kind="T4") | gpu_node("c", 2)
    assert [node.name for node in training_nodes(list(nodes))] == ["a", "c"]
    assert [node.name for node in training_nodes(list(cpu_node("head", 0) | cpu_node("a", 2)))] == ["a"]


@pytest.mark.parametrize(("node", "has"), [(gpu_node, "11 GPU"), (cpu_node, "11 CPU")])
def test_more_ranks_than_the_cluster_has_are_refused(node, has):
    found = node("a", 8) | node("b", 3)
    assert Layout.of(found, 11).ranks == 11
    with pytest.raises(UsageError, match=f"Ray has {has}.*on 2 node.*Lower --ranks"):
        Layout.of(found, 12)


def test_a_node_whose_gpus_torch_cannot_use_is_named():
    broken = dict.fromkeys(gpu_node("broken", 8), Hardware("cpu", "CPU", 32, GB))
    with pytest.raises(RunError, match="GPUs on broken, but torch finds no CUDA"):
        Layout.of(gpu_node("a", 8) | broken, None)


def test_the_smallest_gpu_that_ray_could_choose_sets_the_memory():
    found = gpu_node("a", 8) | gpu_node("b", 8, memory=40) | gpu_node("c", 2, memory=20)
    assert [Layout.of(found, ranks).hardware.memory for ranks in (8, 18)] == [40 * GB, 20 * GB]


def test_a_cpu_node_needs_memory_for_its_own_ranks_alone():
    settings = load_settings("pretrain", "124m", {"precision": "fp32"})
    hardware = Layout.of(cpu_node("a", 4, memory=40) | cpu_node("b", 2, memory=30), 6).hardware
    assert hardware.memory == 40 * GB  # 10 for each rank, to the other's 15
    alone = Memory.of(settings.model, settings, Hardware("cpu", "CPU", 6, GB), 6).at(2048)
    spread = Memory.of(settings.model, settings, hardware, 6)
    assert spread.at(2048) * 6 == alone * 4
    with pytest.raises(UsageError, match=r"the node with the least to spare has 1\.0 GB"):
        fit_micro_batch(spread, settings, dataclasses.replace(hardware, memory=GB), 2048, 2048)


@pytest.mark.parametrize("private", ["out", "annealing"])
def test_another_folder_at_the_same_path_is_not_shared(tmp_path, private):
    for name in ("out", "annealing"):
        (tmp_path / name).mkdir()
    (manifest := tmp_path / "annealing/manifest.json").touch()
    folders = SharedFolders([tmp_path / "out", tmp_path / "out/not-made-yet"], [manifest])
    with folders.probe() as probe:
        probe.check("n1")
    assert not list((tmp_path / "out").iterdir())
    with folders.probe() as probe:
        (tmp_path / private).rename(tmp_path / "elsewhere")
        (tmp_path / private).mkdir()
        with pytest.raises(UsageError, match=f"node n1 does not see this machine's {tmp_path / private}"):
            probe.check("n1")
