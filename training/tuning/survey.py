"""Fuzz every op, and isolate each distinct mismatch."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import torch

from training.accounts.kernels import Entry, Kernels
from training.ops.catalogue import OPS
from training.ops.op import REFERENCE
from training.tuning.autotuner.proof import summary
from training.tuning.autotuner.tuner import Tuner, diagnosed
from training.tuning.fuzzing import fuzz


@dataclass
class Fault:
    op: str
    variant: str
    first: str  # trial that showed it
    diagnosis: str
    is_silent: bool  # whether it gave a wrong answer, and did not raise
    trials: int = 0


@dataclass
class Survey:
    cases: int
    seed: int
    compiled: bool  # whether compiled variants and programs took part
    trials: int = 0
    faults: list[Fault] = field(default_factory=list)


def survey(
    cases: int, seed: int, device: torch.device, compiled: bool, folder: Path, say: Callable[[str], None]
) -> Survey:
    """Mismatches are the same fault if they are in the same part of the same variant."""
    found = Survey(cases, seed, compiled and _can_compile(device, say))
    faults: dict[tuple[str, str, str], Fault] = {}
    for trial in fuzz(cases, seed, device, found.compiled):
        found.trials += 1
        if trial.mismatch:
            op, variant = trial.case.op.name, trial.variant.name
            if (kind := (op, variant, trial.mismatch.part)) not in faults:
                say(f"Isolating the fault of {op} ({variant}).")
                diagnosis = diagnosed(trial.case, trial.variant, folder)
                faults[kind] = Fault(op, variant, str(trial), diagnosis, trial.mismatch.part != "run")
            faults[kind].trials += 1
    found.faults = list(faults.values())
    return found


def ban_silent_faults(found: Survey, tuner: Tuner, kernels: Kernels) -> None:
    for fault in found.faults:
        if fault.is_silent and fault.op in OPS and fault.variant != REFERENCE:
            entry = Entry(verdict="wrong", reason=f"in fuzzing, seed {found.seed}")
            tuner.ban(kernels, fault.op, fault.variant, entry)


def _can_compile(device: torch.device, say: Callable[[str], None]) -> bool:
    """A machine without a C++ compiler has no wrong kernel."""
    try:
        torch.compile(lambda x: x + 1)(torch.zeros(2, device=device))
    except Exception as error:
        say(f"Nothing compiled is fuzzed, as torch.compile fails here: {summary(error)}")
        return False
    return True
