"""Buildah builds the image on an empty base, less its RUN steps. Those go to ShellCheck."""

import json
import os
import re
import shutil
import tomllib
from pathlib import Path

import pytest

from tests.infra.files import INFRA, output, refusal, replaced, run
from tests.infra.tools import ROOT, tool

DOCKERFILE = (INFRA / "image/Dockerfile").read_text()
RUN_STEP = re.compile(r"(?m)^RUN ((?:.*\\\n)*.*\n)")
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())
PACKAGES = [name.rstrip("*") for name in PROJECT["tool"]["setuptools"]["packages"]["find"]["include"]]
NEEDED = {"LICENSE", "README.md", "constraints.txt", "pyproject.toml", "infra/image/with-raylet"} | {
    f"{package}/__init__.py" for package in PACKAGES
}
PRIVATE = {".env", ".git/config", "infra/compose/.env", "runs/web/report.json", "core/__pycache__/a.pyc"}

needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="without root, Buildah needs user namespaces")


def buildah(folder, *arguments):
    storage = ["--root", folder / "store", "--runroot", folder / "run", "--storage-driver", "vfs"]
    helpers = Path(tool("netavark")).parent
    (folder / "conf").write_text(
        f'engine.helper_binaries_dir = ["{helpers}"]\nnetwork.network_config_dir = "{folder}"'
    )
    environment = {"PATH": os.environ["PATH"], "CONTAINERS_CONF": str(folder / "conf")}
    return run("buildah", *storage, *arguments, cwd=folder, env=environment)


def build(folder, dockerfile):
    for name in NEEDED | PRIVATE:
        (folder / "context" / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / "context" / name).touch()
    shutil.copy(ROOT / ".dockerignore", folder / "context")
    (folder / "Dockerfile").write_text(RUN_STEP.sub("", dockerfile))
    (folder / "policy").write_text('{"default": [{"type": "insecureAcceptAnything"}]}')
    flags = "--signature-policy policy --isolation chroot --pull=never --build-arg BASE=scratch"
    return buildah(folder, "build", *flags.split(), "-f", "Dockerfile", "-t", "image", "context")


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    folder = tmp_path_factory.mktemp("image")
    output(build(folder, DOCKERFILE))
    return folder


@needs_root
def test_the_image_gets_every_package_and_nothing_private(built):
    container = output(buildah(built, "from", "--signature-policy", "policy", "--pull=never", "image"))
    root = Path(output(buildah(built, "mount", container.strip())).strip())
    source = root / "usr/src/crawlmill"
    assert {str(file.relative_to(source)) for file in source.rglob("*") if file.is_file()} == NEEDED
    assert (root / "usr/local/bin/with-raylet").stat().st_mode & 0o777 == 0o755


@needs_root
def test_the_image_runs_as_a_user_with_every_report_off(built):
    config = json.loads(output(buildah(built, "inspect", "--type", "image", "image")))["OCIv1"]["config"]
    assert config["User"] == "10001:10001"  # Kubernetes's runAsNonRoot needs a number
    switches = re.findall(r'(?m)^    "(\w+)": "(\w+)",$', (ROOT / "flows/__init__.py").read_text())
    assert switches and {f"{name}={value}" for name, value in switches} <= set(config["Env"])


@needs_root
@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [("WORKDIR", "WORKDIRR", "WORKDIRR"), ("infra/image/with-raylet", "infra/compose/.env", "filtered out")],
)
def test_buildah_refuses_a_mistake(tmp_path, old, new, cause):
    assert cause in refusal(build(tmp_path, replaced(DOCKERFILE, old, new))).splitlines()[-1]


def test_shellcheck_takes_the_run_steps_and_refuses_a_mistake():
    steps = "".join(RUN_STEP.findall(DOCKERFILE))
    output(run("shellcheck", "--shell=sh", "-", input=steps))
    assert "SC1" in refusal(run("shellcheck", "--shell=sh", "-", input=replaced(steps, "esac", "")))
