"""Keep results beside a model, and show them in its card. No torch here."""

from pathlib import Path
from typing import Any

from upath import UPath

from core import storage
from core.errors import UsageError
from core.formats.training_folder import RECORD_FILE
from training.accounts.card import write_card
from training.accounts.evaluations import EVALUATIONS_FILE
from training.accounts.record import FORMAT_VERSION, read_versioned

_IDENTITY = ("data", "metric", "shots", "setup")


def recorded(model_folder: Path) -> list[dict[str, Any]]:
    """The results so far. Refuses a folder in which no more could be recorded."""
    if not (model_folder / RECORD_FILE).is_file():
        raise UsageError(
            f"--record updates the card of a model that crawlmill trained, and {model_folder} has no "
            f"{RECORD_FILE}. Keep the output of --json instead."
        )
    file = model_folder / EVALUATIONS_FILE
    if not file.exists():
        return []
    match read_versioned(file):
        case {"results": list(results)} if all(isinstance(result, dict) for result in results):
            return results
    raise UsageError(f"{file} is damaged. Mend it, or delete it and record its results again.")


def record(model_folder: Path, results: list[dict[str, Any]]) -> None:
    """A result replaces the one with the same data, metric, shots and setup."""
    both = [*recorded(model_folder), *results]
    latest = {repr([result.get(key) for key in _IDENTITY]): result for result in both}
    stored = {"format_version": FORMAT_VERSION, "results": list(latest.values())}
    storage.write_json(UPath(model_folder / EVALUATIONS_FILE), stored)
    write_card(model_folder)
