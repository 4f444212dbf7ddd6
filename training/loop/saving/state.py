"""A checkpoint's record: all of a run's state but its tensors. No torch here."""

import re
from pathlib import Path
from typing import Self

import pydantic

from training.accounts.record import FORMAT_VERSION, read_versioned
from training.loop.guard import Guard, LossScale

CHECKPOINTS_FOLDER, STATE_FILE = "checkpoints", "checkpoint.json"


class RunState(pydantic.BaseModel):
    format_version: int = FORMAT_VERSION
    step: int = 0  # the last one done
    updates: int = 0  # steps that were not skipped
    tokens: int = 0
    flops: float = 0
    useful_seconds: float = 0
    averaged: int = 0  # sets of weights in the running average
    rechecked: int = 0  # the last step that passed a recheck
    recheck_gap: float = 0  # its distance from the references
    dropped: list[tuple[int, int]] = []  # first and last steps that rollbacks leave out
    answers: dict[str, int] = {}  # in PPO and GRPO, by fate
    baseline: dict[str, float] = {}  # there too: how the first weights did on held-out data
    guard: Guard = Guard()
    loss_scale: LossScale = LossScale()
    files: dict[str, int] = {}  # the checkpoint's, with their sizes

    @classmethod
    def of_whole(cls, folder: Path) -> Self | None:
        """None for a checkpoint that was never finished, or has lost or cut a file since."""
        try:
            state = cls.model_validate(read_versioned(folder / STATE_FILE))
            whole = all((folder / name).stat().st_size == size for name, size in state.files.items())
        except (pydantic.ValidationError, FileNotFoundError):
            return None
        return state if whole and state.files else None


def checkpoint_folder(out: Path, step: int) -> Path:
    return out / CHECKPOINTS_FOLDER / f"step-{step:08d}"


def checkpoint_steps(out: Path) -> list[int]:
    """Oldest first, whole or not."""
    names = (re.fullmatch(r"step-(\d{8,})", path.name) for path in (out / CHECKPOINTS_FOLDER).glob("step-*"))
    return sorted(int(name[1]) for name in names if name)


def whole_checkpoints(out: Path) -> list[RunState]:
    states = (RunState.of_whole(checkpoint_folder(out, step)) for step in checkpoint_steps(out))
    return [state for state in states if state]
