"""Ctrl-C ends a command plainly, whatever the library that it strikes in makes of it."""

import os
import signal
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from core.signals import handled_by

ECHO_SECONDS = 0.5  # `timeout` and make pass on a signal that their whole group got too
SECONDS_TO_REPEAT = 0.1


class _Interrupts:
    def __init__(self) -> None:
        self.came = False
        self._deaf_until = 0.0
        self.usual_hook = sys.unraisablehook

    def raise_one(self, *_: object) -> None:
        if time.monotonic() > self._deaf_until:
            self.came, self._deaf_until = True, time.monotonic() + ECHO_SECONDS
            raise KeyboardInterrupt

    def repeat_if_lost(self, unraisable: Any) -> None:
        """Python only prints what is raised in a finalizer, or in a callback from native code."""
        if not (self.came and isinstance(unraisable.exc_value, KeyboardInterrupt)):
            self.usual_hook(unraisable)
            return
        self._deaf_until = 0.0
        again = threading.Timer(SECONDS_TO_REPEAT, os.kill, (os.getpid(), signal.SIGINT))
        again.daemon = True
        again.start()


@contextmanager
def plain_interrupts(*numbers: int) -> Iterator[None]:
    """Each signal raises KeyboardInterrupt, even where an import or DuckDB turns that into another error."""
    interrupts = _Interrupts()
    heeded = [number for number in numbers if signal.getsignal(number) != signal.SIG_IGN]
    sys.unraisablehook = interrupts.repeat_if_lost
    try:
        with handled_by(interrupts.raise_one, *heeded):
            yield
    except (Exception, SystemExit):
        if interrupts.came:
            raise KeyboardInterrupt from None
        raise
    finally:
        sys.unraisablehook = interrupts.usual_hook
