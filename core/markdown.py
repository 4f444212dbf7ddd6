"""Text and tables for the dataset and model cards."""

import re
from dataclasses import dataclass


@dataclass(frozen=True)
class TextTable:
    header: list[str]
    rows: list[list[str]]
    numeric: range  # the columns to align right


def escaped(text: str) -> str:
    """File names and servers' error messages stay text."""
    return re.sub(r"([\\`*\[\]<>|&])", r"\\\1", " ".join(text.split()))


def markdown_table(table: TextTable) -> str:
    rule = ["--:" if column in table.numeric else "---" for column in range(len(table.header))]
    rows = [table.header, rule, *([escaped(cell) for cell in row] for row in table.rows)]
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def counted(counts: dict[str, int]) -> str:
    return ", ".join(f"{name} {count:,}" for name, count in counts.items())
