"""Carry a phase to a worker on any node, with the model files that it names."""

import io
import pickle
import socket
from dataclasses import dataclass, replace
from importlib.metadata import version
from typing import Any

from filelock import FileLock
from upath import UPath

from core import storage
from core.errors import RunError
from core.formats.status import LEASE, WORK
from core.models import ModelFile, models_folder
from pipeline.tasks.attempt import Phase

MODELS = f"{WORK}/models"

_found_here: dict[ModelFile, ModelFile] = {}


class NodeError(RunError):
    """No task can run on this node, whatever its input."""


@dataclass(frozen=True)
class Parcel:
    root: UPath
    phase: bytes
    version: str
    travels: bool  # to other machines, perhaps

    def open(self) -> Phase:
        if self.travels:
            self._check_node()
        unpickler = _Unpickler(io.BytesIO(self.phase))
        unpickler.parcel = self
        return unpickler.load()

    def _check_node(self) -> None:
        node = socket.gethostname()
        if version("crawlmill") != self.version:
            raise NodeError(
                f"the node {node} has crawlmill {version('crawlmill')}, and the driver {self.version}. "
                "Install one version everywhere."
            )
        if not (self.root / LEASE).exists():
            raise NodeError(
                f"the node {node} does not see {self.root}. Name an s3:// folder or a disk that all nodes "
                "share, and give every node the driver's AWS_* variables."
            )


def pack_phase(phase: Phase, travels: bool) -> Parcel:
    """One that travels leaves its models in the run folder, as other nodes may have no network."""
    stream = io.BytesIO()
    pickler = _Pickler(stream)
    pickler.models = set()
    pickler.dump(phase)
    if travels and pickler.models:
        stored = storage.sizes_under(phase.root, MODELS)
        for file in pickler.models:
            if f"{MODELS}/{file.sha256}" not in stored:
                storage.copy(UPath(file.path), phase.root / MODELS / file.sha256)
    return Parcel(phase.root, stream.getvalue(), version("crawlmill"), travels)


class _Pickler(pickle.Pickler):
    models: set[ModelFile]

    def persistent_id(self, value: Any) -> tuple | None:
        if type(value) is not ModelFile:
            return None
        self.models.add(value)
        return value.name, value.path, value.sha256


class _Unpickler(pickle.Unpickler):
    parcel: Parcel

    def persistent_load(self, fields: tuple) -> ModelFile:
        file = ModelFile(*fields)
        if self.parcel.travels and file not in _found_here:
            _found_here[file] = _on_this_node(file, self.parcel.root)
        return _found_here[file] if self.parcel.travels else file


def _on_this_node(file: ModelFile, root: UPath) -> ModelFile:
    """The first of a node's workers fetches it for all."""
    if file.path.is_file() and ModelFile.at(file.path).sha256 == file.sha256:
        return file
    path = models_folder() / "by-checksum" / file.sha256 / file.path.name
    path.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(f"{path.parent}.lock"):
        if not path.is_file():
            storage.copy(root / MODELS / file.sha256, UPath(path))
            if ModelFile.at(path).sha256 != file.sha256:
                path.unlink()
                raise NodeError(f"{file.path} changed during the run. Delete {root / MODELS} and run again.")
    return replace(file, path=path)
