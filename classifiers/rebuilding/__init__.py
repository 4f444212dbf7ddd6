"""Rebuild the bundled models. Nothing here is imported by a run."""
