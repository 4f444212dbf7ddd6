"""Helpers for tests of every folder."""

import os
from pathlib import Path

import pyarrow as pa
import pytest

from tests.infra.tools import tool

SHARED = Path(__file__).resolve().parents[2] / "shared"


def shared(relative):
    """A path under ../shared, or a skip that says it is absent."""
    path = SHARED / relative
    if not path.exists():
        pytest.skip(f"needs ../shared/{relative}, which is not part of the repository")
    return path


def use_sandbox(monkeypatch):
    """Puts bubblewrap on PATH, or skips as `tool` does."""
    monkeypatch.setenv("PATH", str(Path(tool("bwrap")).parent), prepend=os.pathsep)


def batch_of(texts, **columns):
    """A batch as stages get it. A column given as one value is repeated for every row."""
    values = {
        "id": [f"doc-{n}" for n in range(len(texts))],
        "url": None,
        "text": list(texts),
        "line_kinds": ["p" * (text.count("\n") + 1) for text in texts],
        "language": "en",
        "domain": None,
        **columns,
    }
    return pa.record_batch(
        {k: pa.array(v if isinstance(v, list) else [v] * len(texts), pa.string()) for k, v in values.items()}
    )


def run_stage(stage_type, batch, **settings):
    return stage_type(stage_type.settings_type(**settings), offline=True).apply(batch)
