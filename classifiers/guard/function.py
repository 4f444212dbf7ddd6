"""A guard that is a function in the user's own Python file."""

import numbers
import reprlib
import runpy
import sys
from collections.abc import Callable, Sequence
from contextlib import redirect_stdout

import numpy as np

from classifiers.guard.model import GuardModel, split_part
from core.config import user_path
from core.errors import UsageError
from core.models import ModelFile

FUNCTION = "guard"


class GuardFunction:
    def __init__(self, typed: str, flag: str, warn: Callable[[str], None]) -> None:
        """`typed` is FILE.py or FILE.py:FUNCTION. `warn` hears of the first verdict that is unreadable."""
        name, function = split_part(typed)
        path, function = user_path(name), function or FUNCTION
        if not path.is_file():
            raise UsageError(f"{flag}: there is no file at '{name}'. Paths start at the working directory.")
        try:
            with redirect_stdout(sys.stderr):  # stdout is for results
                self._function = runpy.run_path(str(path), run_name="crawlmill_guard").get(function)
        except (Exception, SystemExit) as error:
            raise UsageError(f"{flag}: {path} does not load: {type(error).__name__}: {error}") from None
        if not callable(self._function):
            raise UsageError(f"{flag}: {path} needs a function {function}(prompt, answer). Add it.")
        self.name = path.name if function == FUNCTION else f"{path.name}:{function}"
        self.checksum = f"{ModelFile.at(path).sha256}:{function}"
        self._warn, self._warned = warn, False

    def __call__(self, exchanges: Sequence[tuple[str, str | None]]) -> list[float | None]:
        with redirect_stdout(sys.stderr):
            return [self._score(*exchange) for exchange in exchanges]

    def learnt_from(self, texts: Sequence[str]) -> list[bool]:
        return [False] * len(texts)

    def _score(self, prompt: str, answer: str | None) -> float | None:
        try:
            verdict = self._function(prompt, answer)  # type: ignore[misc]
            if isinstance(verdict, numbers.Real | np.bool_) and 0 <= float(verdict) <= 1:
                return float(verdict)
            problem = f"returned {reprlib.repr(verdict)}, not True, False or a number from 0 to 1"
        except (Exception, SystemExit) as error:
            problem = f"raised {error!r:.200}"
        if not self._warned:
            self._warned = True
            self._warn(f"the guard {self.name} {problem}.")
        return None


def find_guard(
    typed: str, offline: bool, flag: str, warn: Callable[[str], None]
) -> GuardModel | GuardFunction:
    is_python = split_part(typed)[0].lower().endswith(".py")
    return GuardFunction(typed, flag, warn) if is_python else GuardModel.find(typed, offline, flag)
