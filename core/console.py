"""Results go to stdout, and progress to stderr."""

import sys


def say(line: str) -> None:
    print(line, file=sys.stderr, flush=True)


def without_controls(text: str) -> str:
    """Text from a page or a download must not send escape codes to the terminal."""
    return "".join(character if character.isprintable() else ascii(character)[1:-1] for character in text)
