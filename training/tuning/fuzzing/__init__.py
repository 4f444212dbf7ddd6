"""Seeded differential fuzzing of every variant, and of small programs of ops, compiled against eager."""

from training.tuning.fuzzing.cases import case_of
from training.tuning.fuzzing.trials import Trial, fuzz

__all__ = ["Trial", "case_of", "fuzz"]
