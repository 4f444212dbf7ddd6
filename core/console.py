"""Results go to stdout, and progress to stderr."""

import sys


def say(line: str) -> None:
    print(line, file=sys.stderr, flush=True)
