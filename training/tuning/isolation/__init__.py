"""Trace a mismatch to its first wrong operation, shrink its input, and write a script that shows it."""

from training.tuning.isolation.diagnosis import Diagnosis, isolate

__all__ = ["Diagnosis", "isolate"]
