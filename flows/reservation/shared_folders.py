"""Tell whether a node sees the driver's folders, and not others at the same paths."""

import os
import secrets
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from core.errors import UsageError


@dataclass(frozen=True)
class Probe:
    marks: list[Path]  # fresh files, in folders that ranks write to
    files: list[Path]  # that ranks only read

    def check(self, node: str) -> None:
        """For a node to call."""
        for path in (*self.marks, *self.files):
            if not os.access(path, os.R_OK):
                raise UsageError(
                    f"the node {node} does not see this machine's {path.parent}. Training reads and writes "
                    "local files, so mount one file system (such as NFS or Lustre) at the same path here "
                    "and on every training node, and keep --out and the data on it. "
                    "To train on this machine alone, unset RAY_ADDRESS."
                )
        for mark in self.marks:
            if not os.access(mark.parent, os.W_OK):
                raise UsageError(
                    f"the node {node} may not write to {mark.parent}. "
                    "Mount it for writing there, and run Ray as a user who may."
                )


@dataclass(frozen=True)
class SharedFolders:
    written: list[Path]
    files_read: list[Path]

    @contextmanager
    def probe(self) -> Iterator[Probe]:
        """Of those that exist here. The preflight speaks of the others."""
        marks = [folder / f".probe-{secrets.token_hex(8)}" for folder in self.written if folder.is_dir()]
        with ExitStack() as stack:
            for mark in marks:
                mark.touch()
                stack.callback(mark.unlink, missing_ok=True)
            yield Probe(marks, [file for file in self.files_read if file.is_file()])
