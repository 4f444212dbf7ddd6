"""Ask Ray for its nodes, and each of them for its devices. This reserves nothing."""

import os
from collections.abc import Callable
from typing import Any

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from core.errors import RunError
from flows.reservation.layout import Node
from flows.reservation.shared_folders import Probe, SharedFolders
from flows.services.connect import ONE_THREAD, use_users_home
from training.launch.crew import POLL_SECONDS
from training.launch.hardware import Hardware

Environment = dict[str, str | None]  # None unsets


def live_nodes() -> list[Node]:
    return [
        Node(
            node["NodeID"],
            node_name(node["NodeManagerAddress"], node["NodeID"]),
            int(node["Resources"].get("GPU", 0)),
            int(node["Resources"].get("CPU", 0)),
            tuple(name for name in node["Resources"] if name.startswith("accelerator_type:")),
        )
        for node in ray.nodes()
        if node["Alive"]
    ]


def node_name(address: str, node_id: str) -> str:
    return f"{address} ({node_id[:8]})"


def survey(
    nodes: list[Node], folders: SharedFolders, check_services: Callable[[], None]
) -> dict[Node, Hardware]:
    """Refuses a node that lacks the folders or torch."""
    with folders.probe() as probe:
        tasks = {
            node: _inspect.options(
                scheduling_strategy=NodeAffinitySchedulingStrategy(node.id, soft=False)
            ).remote(node.name, probe, environment_for(node))
            for node in nodes
        }
        return {node: _answer(task, node, check_services) for node, task in tasks.items()}


def environment_for(node: Node) -> Environment:
    """The user's thread limits in place of the one thread that suits curation."""
    threads = {name: os.environ.get(name) for name in ONE_THREAD}
    return threads if node.gpus else threads | {"CUDA_VISIBLE_DEVICES": ""}  # GPUs that are not Ray's


def adopt(environment: Environment) -> None:
    use_users_home()
    for name, value in environment.items():
        if value is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = value


# max_calls ends the worker with its task, and with it the changed environment and its hold on CUDA.
@ray.remote(num_cpus=0, max_calls=1)
def _inspect(name: str, probe: Probe, environment: Environment) -> Hardware:
    probe.check(name)
    adopt(environment)
    return Hardware.detect()


def _answer(task: ray.ObjectRef, node: Node, check_services: Callable[[], None]) -> Any:
    while not ray.wait([task], timeout=POLL_SECONDS)[0]:
        check_services()
    try:
        return ray.get(task)
    except ray.exceptions.RayError as error:
        raise explained(error, node.name) from None


def explained(error: ray.exceptions.RayError, node: str) -> Exception:
    cause = getattr(error, "cause", None)
    if isinstance(cause, ImportError):
        return RunError(f"the node {node} cannot train: {cause}. Install crawlmill's extra `train` there.")
    if isinstance(cause, Exception) and not isinstance(cause, OSError):
        return cause
    what = str(cause or error).splitlines()[0].rstrip(".")
    return RunError(f"the node {node} failed: {what}. Repeat the command to resume.")
