"""Find the runs in the given folders. A request names a run, and never a path."""

from collections import Counter
from collections.abc import Iterator, Sequence

from upath import UPath

from core import storage
from core.config import printable
from core.errors import CrawlmillError, UsageError
from core.formats.manifest import RESULT_FOLDERS, Manifest
from core.formats.report import Report
from core.formats.status import WORK
from core.formats.training_folder import METRICS_FILE, PLAN_FILE, SETTINGS_FILE
from core.object_store import FAILURES
from dashboard.curation_run import CurationRun
from dashboard.training_run import TrainingRun

LEVELS_SEARCHED = 3  # runs/NAME/pretrain, with one to spare
_OF_A_RUN = {*RESULT_FOLDERS, WORK}

Run = CurationRun | TrainingRun


class NotFoundError(UsageError):
    """The request names a run, stage or setting that is not there."""


class Catalog:
    def __init__(self, folders: Sequence[UPath]) -> None:
        self.folders = list(dict.fromkeys(folders))

    def runs(self) -> list[Run]:
        """Looked for anew each time, so that a run which starts later shows up."""
        found: dict[UPath, Run] = {}
        for folder, name in zip(self.folders, _short_names(self.folders), strict=True):
            for run in list(_runs_under(folder, name, LEVELS_SEARCHED)) or [CurationRun(name, folder)]:
                found.setdefault(run.root, run)
        return list(found.values())

    def curations(self) -> list[CurationRun]:
        return [run for run in self.runs() if isinstance(run, CurationRun)]

    def curation(self, name: str) -> CurationRun:
        if not isinstance(run := self._named(name), CurationRun):
            raise NotFoundError(f"{name} is a training run. Choose a curation run.")
        return run

    def training(self, name: str) -> TrainingRun:
        if not isinstance(run := self._named(name), TrainingRun):
            raise NotFoundError(f"{name} is not a training run.")
        return run

    def _named(self, name: str) -> Run:
        for run in self.runs():
            if run.name == name:
                return run
        raise NotFoundError(f"there is no run named '{name[:200]}' in the dashboard's folders.")


def _short_names(folders: Sequence[UPath]) -> list[str]:
    """Each folder's own name, with as many parents as it takes to tell it from the others."""
    parts = [printable(str(folder)).strip("/").split("/") for folder in folders]
    names = []
    for own in parts:
        depth = 1
        while depth < len(own) and Counter(tuple(other[-depth:]) for other in parts)[tuple(own[-depth:])] > 1:
            depth += 1
        names.append("/".join(own[-depth:]))
    return names


def _runs_under(folder: UPath, name: str, levels: int) -> Iterator[Run]:
    try:
        folder.fs.invalidate_cache()
        entries = {
            entry["name"].rstrip("/").rpartition("/")[2]: entry for entry in folder.fs.ls(folder.path, True)
        }
    except FAILURES:
        return
    if PLAN_FILE in entries and entries.keys() & {METRICS_FILE, SETTINGS_FILE}:
        yield TrainingRun(name, folder)
        return
    is_run = bool(entries.keys() & {Report.file_name, Manifest.file_name, WORK, "ledger"})
    if is_run:
        yield CurationRun(name, folder)
    for child in sorted(entries) if levels else ():
        if child.startswith(".") or entries[child]["type"] == "file" or (is_run and child in _OF_A_RUN):
            continue
        try:
            inner = storage.inside(folder, child)
        except CrawlmillError:
            continue
        yield from _runs_under(inner, f"{name}/{printable(child)}", levels - 1)
