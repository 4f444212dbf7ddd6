"""Curate the sample in this process and discard it, so that the kernels are compiled and cached."""

import sys
import tempfile
from pathlib import Path

import numba

from core import storage
from core.formats.manifest import fingerprint
from pipeline.compiling import announced_compiling
from pipeline.curate import curate
from pipeline.recipes.recipe import load_recipe
from pipeline.sample.mirror import write_mirror
from pipeline.steps.job import Job
from pipeline.steps.plan import make_plan


def rehearse(folder: Path) -> None:
    write_mirror(folder / "mirror")
    root, recipe = storage.locate(folder / "out"), load_recipe("llama3", skip=["tokenize"], offline=True)
    plan = make_plan(["latest"], root, recipe.read, workers=1, mirror=str(folder / "mirror"), offline=True)
    job = Job.prepare(root, recipe, plan, offline=True, max_failed_files=0)
    with job.claimed() as lease:
        curate(job, lease)


def rehearse_once(again: bool = False) -> None:
    """Or every worker would compile the same kernels, each under the alarm for a page that hangs."""
    cache = numba.njit(cache=True)(rehearse).stats.cache_path  # so the mark goes when the cache does
    install = fingerprint(sys.version, numba.__version__, Path(__file__).stat().st_mtime_ns)
    mark = Path(str(cache), f"rehearsed-{install}")
    if again or not mark.exists():
        with announced_compiling(), tempfile.TemporaryDirectory(prefix="crawlmill-") as scratch:
            rehearse(Path(scratch))
        mark.touch()


if __name__ == "__main__":
    rehearse_once(again=True)
