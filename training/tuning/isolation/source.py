"""Spell a live object as a Python expression, so that a script can make it again with no pickled code."""

import dataclasses
import inspect
import math
import sys
import textwrap
from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import pydantic
import torch
from torch import Tensor

from training.ops.attention import Documents
from training.ops.catalogue import OPS
from training.ops.op import Op, Variant
from training.tuning.fuzzing.programs import Program
from training.tuning.isolation.graphs import backend_in

LONGEST_LIST = 80  # characters on one line
DEEPEST = 4  # steps from a module's name to a kernel in one of its tables
LONGEST_TABLE = 1000  # a longer one holds data, and would slow the search


class Source:
    """`of` raises LookupError for what has no name and cannot be built from parts, such as a closure."""

    def __init__(self) -> None:
        self.tensors: dict[str, Tensor] = {}  # the script has them in `inputs`
        self._imports: dict[str, set[str]] = defaultdict(set)

    def imports(self) -> list[str]:
        found = sorted(self._imports.items())
        return [f"from {module} import {', '.join(sorted(names))}" for module, names in found if names]

    def roots(self) -> list[str]:
        """The folders that a fresh process needs on its path."""
        modules = filter(_is_not_installed, (sys.modules[name] for name in self._imports))
        depths = ((each, each.__name__.count(".") + hasattr(each, "__path__")) for each in modules)
        return sorted({str(Path(str(each.__file__)).resolve().parents[depth]) for each, depth in depths})

    def of(self, value: Any, name: str = "tensor") -> str:
        match value:
            case float() if not math.isfinite(value):
                return f"float('{value}')"
            case None | bool() | int() | float() | str() | torch.dtype():
                return repr(value)
            case torch.device():
                return f"torch.device({str(value)!r})"
            case Tensor():
                name = f"{name}_{len(self.tensors)}" if name in self.tensors else name
                self.tensors[name] = value.detach().requires_grad_(value.requires_grad)
                return f"inputs[{name!r}]"
            case Documents():
                return self._call(Documents.of, value.lengths, str(value.starts.device), value.longest)
            case tuple() if hasattr(value, "_fields"):
                return self._call(type(value), *value)
            case tuple() | list():
                items = ", ".join(self.of(item, name) for item in value)
                return f"[{items}]" if isinstance(value, list) else f"({items}{',' * (len(value) == 1)})"
            case dict():
                return _listed("{}", [f"{self.of(key)}: {self.of(item)}" for key, item in value.items()])
        return self._catalogued(value) or self._named(value) or self._built(value)

    def _catalogued(self, value: Any) -> str | None:
        for name, op in OPS.items():
            ours = isinstance(value, Variant) and op.variants.get(value.name) is value and _is_ours(value)
            if ours or value is op:
                variant = f".variants[{value.name!r}]" if ours else ""
                return f"{self._imported('training.ops.catalogue', 'OPS')}[{name!r}]{variant}"
        return None

    def _named(self, value: Any) -> str | None:
        module, path = getattr(value, "__module__", None), getattr(value, "__qualname__", "")
        if module in sys.modules and module != "__main__" and path:
            found: Any = sys.modules[module]
            for name in path.split("."):
                found = getattr(found, name, None)
            if found is value or (inspect.ismethod(value) and found == value):
                return self._imported(module, path)
        return None

    def _built(self, value: Any) -> str:
        if isinstance(value, Program):
            return f'{self.of(Program)}("""\\\n{value.source}""", {self.of(value.backend)})'
        if isinstance(value, pydantic.BaseModel):
            return self._call(type(value), **value.model_dump(exclude_defaults=True))
        if inspect.ismethod(value):
            return f"{self.of(value.__self__)}.{value.__name__}"
        if callable(value) or isinstance(value, Variant):
            for module, path in _places_of(value):
                return self._imported(module, path)
        if isinstance(value, partial):
            return self._call(partial, value.func, *value.args, **value.keywords)
        if isinstance(value, Op):
            return self._call(Op, value.name, value.reference.run, *value.defaults[:-1])
        if dataclasses.is_dataclass(value):
            fields = (
                (field, getattr(value, field.name)) for field in dataclasses.fields(value) if field.init
            )
            return self._call(type(value), **{f.name: held for f, held in fields if held is not f.default})
        if hasattr(value, "get_compiler_config") and inspect.isfunction(value):  # torch.compile made it
            wrapper = backend_in(inspect.getclosurevars(value).nonlocals["self"].callback)
            name = wrapper.compiler_name
            backend = name if name in torch.compiler.list_backends(()) else wrapper.compiler_fn
            return self._call(
                torch.compile, vars(value)["__wrapped__"], backend=backend, dynamic=wrapper.dynamic
            )
        raise LookupError(f"{getattr(value, '__qualname__', type(value).__name__)} has no name in any module")

    def _call(self, function: Any, /, *arguments: Any, **options: Any) -> str:
        named = (f"{name}={self.of(value, name)}" for name, value in options.items())
        name = "torch.compile" if function is torch.compile else self.of(function)
        return name + _listed("()", [*map(self.of, arguments), *named])

    def _imported(self, module: str, path: str) -> str:
        name = path.replace("[", ".").partition(".")[0]
        if any(name in names for other, names in self._imports.items() if other != module):
            self._imports[module] |= set()
            return f"{self._imported('importlib', 'import_module')}({module!r}).{path}"
        self._imports[module].add(name)
        return path


def _listed(brackets: str, items: list[str]) -> str:
    inside = ", ".join(items)
    if len(inside) > LONGEST_LIST:
        inside = "\n" + textwrap.indent("".join(f"{item},\n" for item in items), "    ")
    return brackets[0] + inside + brackets[1]


def _is_ours(variant: Variant) -> bool:
    """One that other code has offered would not be in a fresh process's catalogue."""
    return str(getattr(getattr(variant.run, "func", variant.run), "__module__", "")).startswith("training.")


def _is_not_installed(module: Any) -> bool:
    file = vars(module).get("__file__") if inspect.ismodule(module) else None
    return bool(file) and not str(file).startswith((sys.prefix, sys.base_prefix))


def _places_of(wanted: Any) -> Iterator[tuple[str, str]]:
    """Each module and path that lead to it, the shortest first."""
    modules = {
        name: each
        for name, each in list(sys.modules.items())
        if _is_not_installed(each) and each.__name__ != "__main__"
    }
    level = [
        (module, name, value)
        for module in modules
        for name, value in vars(modules[module]).items()
        if name.isidentifier() and not name.startswith("__")
    ]
    for _ in range(DEEPEST):
        yield from ((module, path) for module, path, value in level if value is wanted)
        level = [(module, path + step, part) for module, path, value in level for step, part in _parts(value)]


def _parts(value: Any) -> list[tuple[str, Any]]:
    if isinstance(value, dict | list | tuple) and len(value) > LONGEST_TABLE:
        return []
    if type(value) is dict:
        return [(f"[{key!r}]", part) for key, part in value.items() if isinstance(key, str)]
    if isinstance(value, list | tuple):
        return [(f"[{place}]", part) for place, part in enumerate(value)]
    if hasattr(type(value), "__dataclass_fields__"):
        return [(f".{field.name}", getattr(value, field.name, None)) for field in dataclasses.fields(value)]
    return []
