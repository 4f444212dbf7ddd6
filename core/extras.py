"""The optional dependencies, looked for without importing them."""

from importlib.util import find_spec

from core.errors import UsageError

_MODULES = {
    "train": ("torch", "safetensors"),
    "transformers": ("torch", "transformers"),
    "pdf": ("pypdfium2",),
}


def missing(extra: str) -> list[str]:
    return [name for name in _MODULES[extra] if find_spec(name) is None]


def require(extra: str, feature: str) -> None:
    if absent := missing(extra):
        raise UsageError(
            f"{feature} needs {' and '.join(absent)}. Install the extra `{extra}`: "
            f"run `pip install '.[{extra}]'` in crawlmill's source folder."
        )
