"""Tensor and context parallelism: a team of ranks works on one batch."""
