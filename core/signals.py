"""Handle signals for the length of a block."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any


@contextmanager
def handled_by(handler: Callable[[int, Any], object] | int | None, *numbers: int) -> Iterator[None]:
    """Only the main thread may set handlers, so in another this does nothing."""
    with ExitStack() as stack:
        if threading.current_thread() is threading.main_thread():
            for number in numbers:
                stack.callback(signal.signal, number, signal.signal(number, handler))
        yield


@contextmanager
def stop_on_signals(
    stop: threading.Event, second_ctrl_c_interrupts: bool = False
) -> Iterator[threading.Event]:
    """Turn SIGTERM and Ctrl-C into a request to stop, which training answers with a checkpoint."""

    def note(number: int, _frame: Any) -> None:
        if second_ctrl_c_interrupts and stop.is_set() and number == signal.SIGINT:
            raise KeyboardInterrupt
        stop.set()

    with handled_by(note, signal.SIGTERM, signal.SIGINT):
        yield stop
