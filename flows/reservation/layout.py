"""Which of a cluster's nodes train, and how many ranks each takes."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from core.errors import RunError, UsageError
from training.launch.hardware import Hardware


@dataclass(frozen=True)
class Node:
    """As Ray lists it."""

    id: str
    name: str
    gpus: int
    cpus: int
    gpu_types: tuple[str, ...] = ()  # as Ray's resources


def training_nodes(nodes: Sequence[Node]) -> list[Node]:
    """Those with the largest one's type of GPU, as ranks move in step. Without GPUs, all with a CPU."""
    largest = max(nodes, key=lambda node: (node.gpus, node.cpus))
    if largest.gpus:
        return [node for node in nodes if node.gpus and node.gpu_types == largest.gpu_types]
    return [node for node in nodes if node.cpus]


@dataclass(frozen=True)
class Part:
    """The ranks that share a node. Ray may put them on any that is as large as `like`."""

    ranks: range
    like: Node

    def resources(self, threads: int) -> dict[str, float]:
        cpus = {"CPU": float(min(len(self.ranks) * threads, self.like.cpus))}
        same_type = dict.fromkeys(self.like.gpu_types, 0.001)  # the preflight sized the job for it
        return cpus | {"GPU": len(self.ranks)} | same_type if self.like.gpus else cpus


@dataclass(frozen=True)
class Layout:
    parts: list[Part]
    hardware: Hardware  # what the preflight may count on, wherever the parts land

    @property
    def ranks(self) -> int:
        return self.parts[-1].ranks.stop

    @classmethod
    def of(cls, found: dict[Node, Hardware], ranks: int | None) -> Self:
        """On the fewest nodes, each filled before the next. `found` is what torch sees on each."""
        on_gpus = _on_gpus(found)
        # Ray may hand out fewer devices than there are, and may list GPUs that torch cannot use.
        usable = {node: min(found[node].count, node.gpus if on_gpus else node.cpus or 1) for node in found}
        room = usable if on_gpus else {node: node.gpus or node.cpus for node in found}
        ranks = ranks or (sum(room.values()) if on_gpus else 1)
        if ranks > (total := sum(room.values())):  # Ray would wait for ever
            has = f"{total} GPU(s) of one type" if any(n.gpus for n in room) else f"{total} CPU(s) and no GPU"
            raise UsageError(
                f"{ranks} rank(s) do not fit: Ray has {has}, on {len(room)} node(s). "
                "Lower --ranks, or add nodes to a cluster that RAY_ADDRESS names."
            )
        parts: list[Part] = []
        for node in sorted(room, key=lambda node: (-room[node], -node.cpus)):
            if (first := parts[-1].ranks.stop if parts else 0) < ranks:
                parts.append(Part(range(first, min(first + room[node], ranks)), node))

        places = [(found[n], len(part.ranks)) for part in parts for n in found if room[n] >= len(part.ranks)]
        tightest, sharing = min(places, key=lambda place: place[0].memory / (1 if on_gpus else place[1]))
        count = sum(usable[part.like] for part in parts)
        has_bf16 = all(hardware.has_bf16 for hardware, _ in places)
        together = dataclasses.replace(
            tightest, count=count, has_bf16=has_bf16, nodes=len(parts), node_ranks=sharing
        )
        return cls(parts, together)


def _on_gpus(found: dict[Node, Hardware]) -> bool:
    without = [node.name for node, hardware in found.items() if hardware.kind == "cpu"]
    if 0 < len(without) < len(found):
        raise RunError(
            f"Ray lists GPUs on {', '.join(without)}, but torch finds no CUDA there, as it does on the other "
            "nodes. Repair the driver or torch there, or take the node out of the cluster."
        )
    return len(without) < len(found)
