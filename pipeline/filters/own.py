"""A user's own stage: a Python file, or an installed module, with `REASONS` and a function `judge`."""

import functools
import importlib.util
import inspect
import pickle
import sys
from collections.abc import Callable, Set
from importlib.metadata import entry_points
from pathlib import Path
from types import ModuleType
from typing import Any, Self, cast

import pyarrow as pa
import pydantic

from core.config import Settings, unknown_name, user_path
from core.errors import UsageError
from core.models import ModelFile
from core.user_yaml import spelling
from pipeline.stage import PROSE, Outcome, Reason, Stage

ENTRY_POINTS = "crawlmill.stages"
FIELDS = ("id", "url", "text", "language", "domain")
FORM = "It needs `REASONS = {name: meaning}` and `def judge(document)`: see docs/own-stages.md."


def installed_stages() -> dict[str, str]:
    """Each one's module."""
    return {spelling(point.name): point.module for point in entry_points(group=ENTRY_POINTS)}


class OwnSettings(Settings):
    """`file`, and the arguments of its `judge`."""

    model_config = pydantic.ConfigDict(extra="allow")

    file: str | None = pydantic.Field(None, description="null for an installed stage")

    @pydantic.model_serializer(mode="wrap")
    def _with_sets_sorted(self, dump: Callable[[Self], dict[str, Any]]) -> dict[str, Any]:
        """A set's order differs from one process to the next, and so would the run's fingerprint."""
        values = dump(self)
        return values | {key: sorted(values[key], key=str) for key, own in self if isinstance(own, Set)}

    @classmethod
    def parse(cls, values: Any, where: str) -> Self:
        file = values.get("file")
        module = _load(*_locate(where, file))
        try:
            declared = _declared_settings(module, where)
        except (NameError, TypeError, pydantic.PydanticUserError) as error:
            raise UsageError(
                f"{where}: the arguments of judge cannot be settings: {str(error).partition('. ')[0]}. "
                "Annotate them with plain types, such as int or list[str]."
            ) from None
        names = {spelling(name): name for name in declared.model_fields}
        given = {names.get(key, key): value for key, value in values.items() if key != "file"}
        return cast(Self, cls.model_construct(file=file and str(file), **dict(declared.parse(given, where))))


class OwnStage(Stage[OwnSettings]):
    settings_type = OwnSettings

    def __init__(self, name: str, settings: OwnSettings) -> None:
        super().__init__(OwnSettings.model_construct(file=settings.file))
        # They may be of the file's own classes, which a worker can unpickle only once it has run the file.
        self._arguments = pickle.dumps(settings.model_extra or {})
        file, self._module_name = _locate(name, settings.file)
        module = _load(file, self._module_name)
        self.files = [file]
        self.name = name  # type: ignore[misc]
        self.reasons = [Reason(*pair) for pair in module.REASONS.items()]  # type: ignore[misc]
        self._measures = list(getattr(module, "MEASURES", ()))

    def apply(self, batch: pa.RecordBatch) -> Outcome:
        judge = _load(self.files[0], self._module_name).judge
        arguments = pickle.loads(self._arguments)
        documents, kinds = batch.select(FIELDS).to_pylist(), batch["line_kinds"].to_pylist()
        reasons = []
        for row, document in enumerate(documents):
            text = document["text"]
            try:
                reason = judge(document, **arguments)
            except (Exception, SystemExit) as error:
                raise ValueError(f"judge in {self.files[0].name} raised {error!r}") from error
            reasons.append(self._checked(reason, document))
            if document["text"] != text:
                known = dict(zip(text.split("\n"), kinds[row], strict=True))
                kinds[row] = "".join(known.get(line, PROSE) for line in document["text"].split("\n"))
        columns = {
            "text": pa.array([document["text"] for document in documents], pa.string()),
            "line_kinds": pa.array(kinds, pa.string()),
        }
        for measure in self._measures:
            columns[f"{self.name}_{measure}"] = pa.array([d.get(measure) for d in documents], pa.float64())
        return Outcome(pa.array(reasons, pa.string()), columns)

    def _checked(self, reason: Any, document: dict[str, Any]) -> str | None:
        names = [known.name for known in self.reasons]
        if reason is not None and reason not in names:
            raise UsageError(
                f"{self.name}: judge returned an {unknown_name('reason', str(reason), names)} "
                "Return None to keep a document."
            )
        if not isinstance(document.get("text"), str) or not (reason or document["text"].strip()):
            raise ValueError("judge left the document no text, and gave no reason to drop it")
        return reason


def _locate(name: str, file: Any) -> tuple[ModelFile, str | None]:
    """The file, and the module's name if it is installed."""
    if file is not None:
        if not (path := user_path(str(file))).is_file():
            raise UsageError(f"{name}: there is no file at '{file}'. Paths start at the working directory.")
        return ModelFile.at(path), None
    module = installed_stages().get(name)
    spec = module and importlib.util.find_spec(module)
    if not spec or not spec.origin:
        raise UsageError(f"{name}: no installed package has this stage. Install it, or give its `file`.")
    return ModelFile.at(Path(spec.origin), module), module


@functools.cache
def _load(file: ModelFile, module_name: str | None) -> ModuleType:
    try:
        module = importlib.import_module(module_name) if module_name else _run(file)
    except (Exception, SystemExit) as error:  # a script may exit, which would end the command in silence
        raise UsageError(f"the stage in {file.path} does not load: {type(error).__name__}: {error}") from None
    reasons, measures = getattr(module, "REASONS", None), getattr(module, "MEASURES", ())
    if not isinstance(reasons, dict) or not callable(getattr(module, "judge", None)):
        raise UsageError(f"{file.path} is not a stage. {FORM}")
    if not all(isinstance(text, str) for pair in reasons.items() for text in pair):
        raise UsageError(f"{file.path}: each name and meaning in REASONS is a string.")
    if not isinstance(measures, list | tuple) or not all(
        str(m).isidentifier() and m not in (*FIELDS, "skipped") for m in measures
    ):
        raise UsageError(f'{file.path}: MEASURES is a list of new names, such as ["capitals"].')
    return module


def _run(file: ModelFile) -> ModuleType:
    """Under a name of its own, as the file may well be called pipeline.py."""
    module = sys.modules[f"crawlmill_stage_{file.sha256}"] = ModuleType(f"crawlmill_stage_{file.sha256}")
    module.__file__ = str(file.path)
    exec(compile(file.path.read_bytes(), file.path, "exec"), vars(module))
    return module


def _declared_settings(module: ModuleType, name: str) -> type[Settings]:
    """Without an annotation, an argument takes any value."""
    arguments = list(inspect.signature(module.judge, eval_str=True).parameters.values())
    if not arguments or any(argument.name == "file" for argument in arguments):
        raise UsageError(
            f"{name}: judge takes the document and then its settings, none of them called `file`."
        )
    fields: dict[str, Any] = {
        one.name: (
            Any if one.annotation is one.empty else one.annotation,
            ... if one.default is one.empty else one.default,
        )
        for one in arguments[1:]
        if one.kind not in (one.VAR_POSITIONAL, one.VAR_KEYWORD)
    }
    declared = pydantic.create_model("Declared", __base__=Settings, **fields)
    declared.model_rebuild()  # now, so that an annotation's fault is told from a value's
    return declared
