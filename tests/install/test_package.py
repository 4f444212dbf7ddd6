"""What can be said of an install without making one. `make check-install` makes one."""

import ast
import re
import shlex
import shutil
import subprocess
import sys
import tarfile
import tomllib
import zipfile
from importlib.metadata import packages_distributions
from pathlib import Path

import pytest

from core import extras
from core.errors import UsageError
from crawlmill.shadowing import PACKAGES

ROOT = Path(__file__).resolve().parents[2]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
OWN = ("crawlmill", *PACKAGES)


def tracked(*paths):
    if not (ROOT / ".git").exists():
        pytest.skip("needs a git checkout")
    listed = subprocess.run(["git", "ls-files", "-z", *paths], cwd=ROOT, capture_output=True, check=True)
    return {name for name in listed.stdout.decode().split("\0") if (ROOT / name).is_file()}


def build(kind, source, out):
    script = f"from setuptools import build_meta; build_meta.build_{kind}({str(out)!r})"
    subprocess.run([sys.executable, "-P", "-c", script], cwd=source, check=True)
    [built] = out.iterdir()
    return built


def test_the_wheel_from_the_sdist_holds_the_packages_files_and_nothing_else(tmp_path):
    for name in tracked():
        (tmp_path / "clone" / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, tmp_path / "clone" / name)
    with tarfile.open(build("sdist", tmp_path / "clone", tmp_path / "sdist")) as sdist:
        sdist.extractall(tmp_path / "unpacked", filter="data")
    [source] = (tmp_path / "unpacked").iterdir()

    with zipfile.ZipFile(build("wheel", source, tmp_path / "wheel")) as wheel:
        assert {name for name in wheel.namelist() if ".dist-info/" not in name} == tracked(*OWN)


def names(requirements):
    return {re.sub(r"[_.]", "-", re.match(r"[\w.-]+", one)[0].lower()) for one in requirements}


def test_the_source_imports_what_is_declared():
    modules = set()
    for name in tracked(*(f"{package}/*.py" for package in OWN)):
        for node in ast.walk(ast.parse((ROOT / name).read_bytes())):
            if isinstance(node, ast.Import | ast.ImportFrom):
                modules |= {getattr(node, "module", alias.name).partition(".")[0] for alias in node.names}
    modules -= {*OWN, *sys.stdlib_module_names, "compression", "backports"}  # the last two hold zstd
    providers = packages_distributions()
    imported = names(provider for module in modules for provider in providers.get(module, [module]))
    optional = names(one for extra in PROJECT["optional-dependencies"].values() for one in extra)

    assert imported <= names(PROJECT["dependencies"]) | optional
    assert names(PROJECT["dependencies"]) - imported == {"backports-zstd", "s3fs"}  # fsspec loads s3fs


@pytest.mark.parametrize("extra", sorted(PROJECT["optional-dependencies"].keys() - {"dev"}))
def test_the_advice_for_a_missing_extra_installs_its_packages_into_this_python(extra, monkeypatch):
    monkeypatch.setattr(extras, "find_spec", lambda name: None)
    with pytest.raises(UsageError) as refusal:
        extras.require(extra, "this")
    command = shlex.split(str(refusal.value).partition(f"`{extra}`: ")[2])
    assert command == [sys.executable, "-m", "pip", "install", *PROJECT["optional-dependencies"][extra]]


def test_a_folder_of_logs_is_not_taken_for_a_package(tmp_path, monkeypatch):
    (tmp_path / "wandb").mkdir()
    monkeypatch.setattr(sys, "path", [str(tmp_path)])
    monkeypatch.delitem(sys.modules, "wandb", raising=False)
    assert extras.missing("wandb") == ["wandb"]
