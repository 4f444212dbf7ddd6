"""Results as tables on stdout."""

import sys

from rich.box import SIMPLE_HEAD
from rich.console import Console
from rich.table import Table

from core.markdown import TextTable

WIDTH_IN_A_PIPE = 120


def print_table(view: TextTable) -> None:
    table = Table(box=SIMPLE_HEAD, pad_edge=False)
    for column, title in enumerate(view.header):
        table.add_column(title, justify="right" if column in view.numeric else "left", overflow="fold")
    for row in view.rows:
        table.add_row(*row)
    width = None if sys.stdout.isatty() else WIDTH_IN_A_PIPE
    Console(markup=False, highlight=False, emoji=False, width=width).print(table)
