"""The parsers of commands, and of the commands within one."""

from argparse import ArgumentParser
from collections.abc import Callable


def commands_of(parser: ArgumentParser, dest: str, metavar: str) -> Callable[[str, str], ArgumentParser]:
    """A function that adds a command, given its name and summary.

    The new parser's default `action` runs it, and its default `extra`, if any, must be installed.
    """
    commands = parser.add_subparsers(dest=dest, required=True, metavar=metavar)

    def command(name: str, summary: str) -> ArgumentParser:
        return commands.add_parser(name, help=summary, description=summary, allow_abbrev=False)

    return command
