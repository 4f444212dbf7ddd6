"""Find the programs that `.ci/tools` installs."""

import os
import shutil
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]


def tool(name: str) -> str:
    """The program's path. Without it the test is skipped, or fails under CRAWLMILL_REQUIRE_TOOLS."""
    if found := shutil.which(name, path=ROOT / ".tools/bin") or shutil.which(name):
        return found
    message = f"{name} is neither in .tools/bin nor on PATH: run .ci/tools"
    if os.environ.get("CRAWLMILL_REQUIRE_TOOLS"):
        pytest.fail(message, pytrace=False)
    pytest.skip(message)
