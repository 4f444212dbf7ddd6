"""The devices that a run may use."""

import os
from dataclasses import dataclass
from typing import Literal, Self

import psutil

FIRST_WITH_BF16 = 8  # Ampere's compute capability


@dataclass(frozen=True)
class Hardware:
    kind: Literal["cpu", "cuda"]
    name: str
    count: int  # GPUs or cores
    memory: int  # bytes: of one GPU, or of one machine
    has_bf16: bool = True
    nodes: int = 1
    node_ranks: int | None = None  # on the machine whose memory is given; None is all

    def sharing_memory(self, ranks: int) -> int:
        """How many of a run's ranks draw on `memory`."""
        return (self.node_ranks or ranks) if self.kind == "cpu" else 1

    def threads_of_a_rank(self, ranks: int) -> int:
        share = self.count // ranks if self.kind == "cpu" else 1
        limit = os.environ.get("OMP_NUM_THREADS", "")
        return max(1, min(share, int(limit)) if limit.isdecimal() else share)

    @classmethod
    def detect(cls) -> Self:
        import torch

        if not torch.cuda.is_available():
            return cls("cpu", "CPU", cores(), psutil.virtual_memory().total)
        gpu = torch.cuda.get_device_properties(0)
        return cls(
            "cuda", gpu.name, torch.cuda.device_count(), gpu.total_memory, gpu.major >= FIRST_WITH_BF16
        )


def cores() -> int:
    process = psutil.Process()
    return len(process.cpu_affinity()) if hasattr(process, "cpu_affinity") else os.cpu_count() or 1
