"""Run a takedown: in this process if the run is small, and otherwise on Ray."""

from functools import partial

from upath import UPath

from core.console import say
from pipeline.takedown.listing import Takedowns
from pipeline.takedown.removal import Removed, checked, take_down
from training.launch.hardware import cores

WORTH_RAY_BYTES = 2 << 30


def run_takedown(root: UPath, wanted: Takedowns) -> Removed:
    if sum(file.size for file in checked(root).manifest.files) < WORTH_RAY_BYTES:
        return take_down(root, wanted)
    from flows.services.connect import connected

    say(f"Searching {root}. Starting Ray and Prefect...")
    with connected(cores()) as check_services:
        from flows.fan_out import fan_out

        return take_down(root, wanted, partial(fan_out, workers=None, check_services=check_services))
