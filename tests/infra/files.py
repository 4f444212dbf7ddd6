"""Run a validator on the deployment files, or on a copy with one mistake."""

import os
import shutil
import subprocess
from pathlib import Path

from ruamel.yaml import YAML

from tests.infra.tools import ROOT, tool

INFRA = ROOT / "infra"


def run(name: str, *arguments, **options) -> subprocess.CompletedProcess[str]:
    options.setdefault("env", {"PATH": os.environ["PATH"]})  # the user's own keys must not fill a gap
    command = [tool(name), *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=120, **options)


def output(done: subprocess.CompletedProcess[str]) -> str:
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def refusal(done: subprocess.CompletedProcess[str]) -> str:
    assert done.returncode != 0, done.stdout + done.stderr
    return done.stdout + done.stderr


def replaced(text: str, old: str, new: str) -> str:
    assert old in text
    return text.replace(old, new)


def broken_copy(file: str, old: str, new: str, into: Path) -> Path:
    """A copy of the file's folder, with `old` replaced in that file."""
    source = INFRA / file
    folder = shutil.copytree(source.parent, into / "copy", ignore=shutil.ignore_patterns(".env"))
    (folder / source.name).write_text(replaced(source.read_text(), old, new))
    return folder


def documents(text: str) -> list[dict]:
    return list(YAML(typ="safe").load_all(text))
