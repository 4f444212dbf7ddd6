"""Sharded checkpoints, written in the background. The record comes last, so only a whole one has it."""

import shutil
from collections.abc import Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any

import torch.distributed as dist
import torch.distributed.checkpoint as dcp
from torch import Tensor
from upath import UPath

from core import storage
from core.errors import RunError
from core.full_disk import check_room
from training.loop.saving.state import STATE_FILE, RunState, checkpoint_folder, checkpoint_steps
from training.loop.world import World

Tensors = dict[str, dict[str, Tensor]]


class Checkpoints:
    def __init__(self, out: Path, keep: int, world: World) -> None:
        self.out, self.keep, self.world = out, keep, world
        # The writer's collectives must not mingle with training's.
        self._group = dist.new_group(backend="gloo")
        self._sealer = ThreadPoolExecutor(1)
        self._pending: Future[None] | None = None

    def save(self, tensors: Tensors, state: RunState, files: Mapping[str, bytes]) -> None:
        """Returns once the tensors are copied to the host. The leader's `files` go beside them."""
        self.wait()
        folder = checkpoint_folder(self.out, state.step)
        writing = dcp.async_save(tensors, checkpoint_id=folder, process_group=self._group)
        self._pending = self._sealer.submit(self._seal, writing, folder, state.model_copy(deep=True), files)

    def wait(self) -> None:
        pending, self._pending = self._pending, None
        if pending:
            pending.result()

    def raise_if_failed(self) -> None:
        if self._pending and self._pending.done():
            self.wait()

    def load(self, tensors: Tensors, step: int) -> None:
        """In place, however many ranks wrote it."""
        folder = checkpoint_folder(self.out, step)
        try:
            dcp.load(tensors, checkpoint_id=folder, process_group=self._group)
        except dcp.CheckpointException as error:
            way_out = "Delete it to resume from the one before."
            raise RunError(f"{folder} cannot be read: {_cause(error)}. {way_out}") from None

    def remove_after(self, step: int) -> None:
        if self.world.leads:
            self._remove([later for later in checkpoint_steps(self.out) if later > step])
        self.world.wait_for_all()

    def _seal(self, writing: Any, folder: Path, state: RunState, files: Mapping[str, bytes]) -> None:
        try:
            writing.result()
        except dcp.CheckpointException as error:
            if not any(isinstance(cause, OSError | RuntimeError) for cause, _ in error.failures.values()):
                raise
            check_room(folder)  # torch's own words for a full disk are "unexpected pos"
            way_out = "Make room there, and repeat the command to resume."
            raise RunError(f"{folder} could not be written: {_cause(error)}. {way_out}") from None
        if self.world.leads:
            for name, content in files.items():
                storage.write_bytes(UPath(folder / name), content)
            state.files = {path.name: path.stat().st_size for path in sorted(folder.iterdir())}
            storage.write_bytes(UPath(folder / STATE_FILE), state.model_dump_json().encode())
            self._remove([step for step in checkpoint_steps(self.out) if step <= state.step][: -self.keep])

    def _remove(self, steps: list[int]) -> None:
        for step in steps:
            shutil.rmtree(checkpoint_folder(self.out, step))


def _cause(error: dcp.CheckpointException) -> str:
    cause, _ = next(iter(error.failures.values()))
    return (str(cause) or type(cause).__name__).splitlines()[0]
