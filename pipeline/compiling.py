"""Tell a person at the command line why the first use after an install is slow."""

from contextlib import AbstractContextManager

from numba.core import event

from core.console import say


class _Announcer(event.Listener):
    said = False

    def on_start(self, _: event.Event) -> None:
        if not self.said:
            self.said = True
            say("Compiling kernels. That takes a minute or two, once for each install.")

    def on_end(self, _: event.Event) -> None:
        pass


def announced_compiling() -> AbstractContextManager[None]:
    """Silent while every kernel comes from numba's cache."""
    return event.install_listener("numba:compile", _Announcer())
