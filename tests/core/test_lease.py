import contextlib
import json
import os
import socket
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from core.errors import RunError
from core.lease import Lease
from core.storage import locate


@pytest.fixture
def path(tmp_path):
    return locate(tmp_path / "lease.json")


def held_by(path, host, pid, seconds_left):
    path.write_text(
        json.dumps(
            {"token": "x", "host": host, "pid": pid, "started": 0, "expires": time.time() + seconds_left}
        )
    )


def test_a_second_writer_is_refused_until_the_first_leaves(path):
    with Lease(path), pytest.raises(RunError, match="another run"), Lease(path):
        pass
    assert not path.exists()


def test_another_machines_lease_holds_until_it_expires(path):
    held_by(path, "elsewhere", 1, 30)
    with pytest.raises(RunError, match="elsewhere"), Lease(path):
        pass
    held_by(path, "elsewhere", 1, -1)
    with Lease(path) as lease:
        assert json.loads(path.read_text())["token"] == lease.token


def test_a_dead_process_on_this_machine_loses_its_lease_at_once(path):
    process = subprocess.Popen([sys.executable, "-c", ""])
    process.wait()
    held_by(path, socket.gethostname(), process.pid, 30)
    with Lease(path) as lease:
        assert json.loads(path.read_text())["token"] == lease.token


def test_an_earlier_process_with_our_id_loses_its_lease_at_once(path):
    held_by(path, socket.gethostname(), os.getpid(), 30)
    with Lease(path) as lease:
        assert json.loads(path.read_text())["token"] == lease.token


def test_a_holder_that_was_replaced_notices_and_leaves_the_new_lease(path):
    with Lease(path) as lease:
        held_by(path, "elsewhere", 1, 30)
        with pytest.raises(RunError, match="took over"):
            lease.check()
    assert path.exists()


def test_of_many_who_find_a_dead_holder_one_takes_over(path):
    def contend(_):
        start.wait()
        with contextlib.suppress(RunError):
            return Lease(path).__enter__()

    for _ in range(10):
        held_by(path, "elsewhere", 1, -1)
        start = threading.Barrier(8)
        with ThreadPoolExecutor(8) as pool:
            [winner] = filter(None, pool.map(contend, range(8)))
        winner.check()
        winner.__exit__()
    assert not list(path.parent.iterdir())


def test_a_successor_that_died_too_and_a_damaged_record_are_passed(path):
    path.write_text("")
    held_by(path.with_name("lease.json.after-damaged-0"), "elsewhere", 1, -1)
    with Lease(path) as lease:
        lease.check()
    assert not list(path.parent.iterdir())


def test_a_lease_can_be_waited_for(path):
    held_by(path, "elsewhere", 1, 0.3)
    with Lease(path, seconds=0.4, wait=True) as lease:
        lease.check()
