import os
import subprocess
import sys
from pathlib import Path

from tests.limit_cases import CASES


def test_each_limit_admits_what_is_within_and_stops_what_is_past_under_caps_on_memory_and_time(tmp_path):
    """Files of 2 GiB are more than the cap, so a reader that took one whole would fail."""
    # Each thread's stack would count towards the cap.
    threads = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1")
    environment = os.environ | threads | {"PYTHONPATH": str(Path(__file__).parents[1])}

    child = subprocess.run(
        [sys.executable, "-m", "tests.limit_cases"],
        cwd=tmp_path,
        env=environment,
        capture_output=True,
        text=True,
    )

    assert child.stdout.split() == [case.__name__ for case in CASES], child.stderr
