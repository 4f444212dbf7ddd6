"""The optional dependencies, looked for without importing them."""

from importlib.util import find_spec

from core.errors import UsageError

_TRAIN = ("torch", "safetensors")


def missing_for_training() -> list[str]:
    return [name for name in _TRAIN if find_spec(name) is None]


def require_training(feature: str) -> None:
    if missing := missing_for_training():
        raise UsageError(
            f"{feature} needs {' and '.join(missing)}. Install the extra `train`: "
            "run `pip install '.[train]'` in crawlmill's source folder."
        )
