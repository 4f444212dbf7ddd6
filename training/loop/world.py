"""This rank's place among the others."""

import os
import resource
import sys
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor

from training.launch.crew import Meeting


@dataclass(frozen=True)
class World:
    rank: int
    size: int
    device: torch.device

    @property
    def leads(self) -> bool:
        return self.rank == 0

    def sum(self, values: Tensor) -> Tensor:
        """In place. A tensor on the host goes by gloo, and so does not wait for the GPU."""
        if self.size > 1:
            dist.all_reduce(values)
        return values

    def max(self, value: int) -> int:
        largest = torch.tensor(value)
        if self.size > 1:
            dist.all_reduce(largest, dist.ReduceOp.MAX)
        return int(largest)

    def wait_for_all(self) -> None:
        self.max(0)

    def gather(self, value: Any) -> list[Any]:
        values = [None] * self.size
        dist.all_gather_object(values, value)
        return values

    def from_leader(self, value: Any) -> Any:
        values = [value]
        dist.broadcast_object_list(values)
        return values[0]


@contextmanager
def joined(kind: str, meeting: str | Meeting, timeout_seconds: float) -> Iterator[World]:
    """The environment gives the rank, as torchrun sets it. A `meeting` that is text is torch's URL."""
    rank, size = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
    device = torch.device("cuda", int(os.environ["LOCAL_RANK"])) if kind == "cuda" else torch.device("cpu")
    if kind == "cuda":
        torch.cuda.set_device(device)
    backend = "cpu:gloo,cuda:nccl" if kind == "cuda" else "gloo"
    timeout = timedelta(seconds=timeout_seconds)
    store = _store(meeting, rank, size, timeout)
    store.set_timeout(timeout)
    own_keys = dist.PrefixStore(_attempt_name(store, rank, size, timeout_seconds), store)
    dist.init_process_group(backend, None, timeout, size, rank, own_keys)
    yield World(rank, size, device)
    dist.destroy_process_group()  # not after an error, when it could wait for a dead rank


def _store(meeting: str | Meeting, rank: int, size: int, timeout: timedelta) -> dist.Store:
    if isinstance(meeting, str):
        return next(dist.rendezvous(meeting, rank, size, timeout=timeout))[0]
    listener = meeting.listener.detach() if meeting.listener else None
    return dist.TCPStore(meeting.host, meeting.port, None, rank == 0, timeout, master_listen_fd=listener)


def _attempt_name(store: dist.Store, rank: int, size: int, timeout_seconds: float) -> str:
    """torchrun's store outlives a restart, and holds the dead ranks' addresses under the usual keys.

    Its count of restarts differs between nodes. So each rank asks the leader for a name, under a fresh key.
    """
    own = uuid.uuid4().hex
    if rank:
        store.set(f"asks/{rank}", own)
        name = store.get(f"answers/{own}").decode()
        store.add(f"joined/{name}", 1)
        return name
    deadline, answered = time.monotonic() + timeout_seconds, set[str]()
    while store.add(f"joined/{own}", 0) < size - 1:
        if time.monotonic() > deadline:
            raise RuntimeError("not every rank joined in time")
        for asker in {store.get(f"asks/{other}").decode() for other in range(1, size)} - answered:
            store.set(f"answers/{asker}", own)
            answered.add(asker)
        time.sleep(0.01)
    return own


def peak_memory(device: torch.device) -> int:
    if device.type == "cuda":
        return torch.cuda.max_memory_allocated(device)
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
