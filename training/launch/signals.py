"""Turn SIGTERM and Ctrl-C into a request to stop, which a run answers with a checkpoint."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from core.signals import handled_by


@contextmanager
def stop_on_signals(
    stop: threading.Event, second_ctrl_c_interrupts: bool = False
) -> Iterator[threading.Event]:
    def note(number: int, _frame: Any) -> None:
        if second_ctrl_c_interrupts and stop.is_set() and number == signal.SIGINT:
            raise KeyboardInterrupt
        stop.set()

    with handled_by(note, signal.SIGTERM, signal.SIGINT):
        yield stop
