"""The input files that could not be read, held against --max-failed-files."""

from dataclasses import dataclass, field

from core.errors import RunError
from core.formats.manifest import FailedFile
from pipeline.sources.records import BlockedError
from pipeline.tasks.attempt import Task
from pipeline.tasks.parcel import NodeError
from pipeline.tasks.phases import failure

FAILURES_BEFORE_GIVING_UP = 20  # past those allowed: by then the source is down, not a file
FAILURES_NAMED = 30


@dataclass
class Failures:
    allowed: int
    tried: int  # files in all
    other_way_out: str = ""
    errors: dict[str, str] = field(default_factory=dict)  # by path
    files: list[FailedFile] = field(default_factory=list)

    def note(self, task: Task, error: Exception) -> None:
        if not isinstance(error, RunError) or isinstance(error, NodeError):  # no fault of the file's
            raise failure("read", task, error) from error
        self.errors[task.label] = str(error)
        if isinstance(error, BlockedError) or len(self.errors) > self.allowed + FAILURES_BEFORE_GIVING_UP:
            raise self._too_many()

    def check(self) -> None:
        if len(self.errors) > self.allowed:
            raise self._too_many()

    def settle(self, path: str, records_kept: int) -> None:
        """Put the file on the report's list, if it has failed."""
        if path in self.errors:
            self.files.append(FailedFile(path=path, error=self.errors[path], records_kept=records_kept))

    def listed(self) -> str:
        lines = [
            error if path in error else f"{path}: {error}" for path, error in sorted(self.errors.items())
        ]
        return "\n".join(f"  {line}" for line in lines[:FAILURES_NAMED])

    def _too_many(self) -> RunError:
        return RunError(
            f"{len(self.errors)} of {self.tried} files failed:\n{self.listed()}\n"
            "Finished work is kept. Repeat the command to try these again, "
            f"or add --max-failed-files {len(self.errors)} to go on without them.{self.other_way_out}"
        )
