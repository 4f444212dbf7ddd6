"""A first run of `llama3` beside its rerun with another quality threshold, on a mirror of real pages.

Exits with 1 if the rerun takes a quarter of the CPU or differs from a fresh run. Linux only.
"""

import argparse
import json
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from processes import measure

CHANGE = ["--set", "quality.min_score=0.5"]
SUMMARIES = ("report.json", "README.md")  # they hold timings
ROUNDS = 3


def compare(shared: Path, work: Path) -> bool:
    make_snapshot = [sys.executable, shared / "tools/make_snapshot.py"]
    subprocess.run([*make_snapshot, work / "full"], check=True, stdout=sys.stderr)
    subprocess.run(
        [*make_snapshot, work / "tiny", "--files", "2", "--limit", "16"], check=True, stdout=sys.stderr
    )
    (work / "models").mkdir()
    shutil.copy(shared / "data/models/lid.176.ftz", work / "models")

    def cpu(mirror: str, out: str, *flags: str) -> float:
        print(out, *flags, file=sys.stderr)
        call = ["run", "latest", "--mirror", work / mirror, "--out", work / out, "--workers", "2", *flags]
        command = [sys.executable, "-m", "crawlmill", *call, "--set", "tokenize.tokenizer=gpt2"]
        return measure(command, work / "log", {"CRAWLMILL_MODELS": str(work / "models")}).cpu

    def checksums(out: str) -> dict[str, str]:
        files = json.loads((work / out / "manifest.json").read_text())["files"]
        return {file["path"]: file["sha256"] for file in files if file["path"] not in SUMMARIES}

    cpu("full", "fresh", *CHANGE)  # it also fills the caches
    rounds = [
        [cpu(mirror, f"{mirror}-{n}", *flags) for mirror in ("tiny", "full") for flags in ([], CHANGE)]
        for n in range(ROUNDS)
    ]
    tiny_first, tiny_again, first, again = (
        sorted(column)[ROUNDS // 2] for column in zip(*rounds, strict=True)
    )
    ratio = (again - tiny_again) / (first - tiny_first)
    same = all(checksums(f"full-{n}") == checksums("fresh") for n in range(ROUNDS))
    print(f"{'CPU s, every process':24}{'first':>8}{'rerun':>8}")
    print(f"{'whole':24}{first:8.1f}{again:8.1f}\n{'start-up':24}{tiny_first:8.1f}{tiny_again:8.1f}")
    print(f"Rerun to first run, less start-up: {ratio:.3f}  < 0.25: {'met' if ratio < 0.25 else 'MISSED'}")
    print(f"Equal to a fresh run: {'met' if same else 'MISSED'}")
    return same and ratio < 0.25


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shared", type=Path, default=Path("../shared"), help="holds tools/ and data/")
    shared = parser.parse_args().shared
    if not (shared / "tools/make_snapshot.py").exists():
        parser.error(f"{shared} lacks the real pages, which are not part of the repository")
    with tempfile.TemporaryDirectory(prefix="crawlmill-bench-") as work:
        sys.exit(0 if compare(shared, Path(work)) else 1)


if __name__ == "__main__":
    main()
