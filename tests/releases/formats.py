"""Every format with a version, and where its fixtures lie. docs/compatibility.md says how to add one."""

import re
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
FIXTURES = Path(__file__).with_name("fixtures")

# By the file that holds the version.
STORED = {
    "run": "core/formats/manifest.py",
    "index": "pipeline/incremental/index.py",
    "training": "training/accounts/record.py",
    "service": "flows/scheduled/records.py",
    "labels": "classifiers/labelling/labels.py",
    "fit": "training/scaling/fit.py",
    "answers": "training/safety/answers.py",
}
WITHOUT_FIXTURES = {
    "classifiers/learning/report.py": "never read back",
    "training/ablation/report.py": "never read back",
    "training/inference/results.py": "never read back",
    "training/data/examples.py": "a work file",
    "training/accounts/kernels.py": "a cache: if it cannot be read, the kernels are tuned again",
}


def version_in(file):
    """None if the file defines none."""
    found = re.search(r"(?mi)^ *\w*format_version(?:: .+)? = (\d+)", file.read_text())
    return found and int(found[1])


def fixtures_of(name):
    """Oldest first."""
    return sorted((FIXTURES / name).glob("v*"), key=lambda folder: int(folder.name[1:]))
