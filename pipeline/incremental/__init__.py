"""Dedup against earlier runs and other datasets, through a stored index of their keys."""
