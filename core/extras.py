"""The optional dependencies, looked for without importing them."""

import shlex
import sys
from importlib.util import find_spec

from core.errors import UsageError

_TRAIN = ("torch>=2.11", "safetensors>=0.6")
_PLOTS = ("matplotlib>=3.9",)
REQUIREMENTS = {  # as in pyproject.toml
    "train": (*_TRAIN, *_PLOTS),
    "transformers": (*_TRAIN, "transformers>=5"),
    "pdf": ("pypdfium2>=5",),
    "trafilatura": ("trafilatura>=2.0",),
    "plots": _PLOTS,
    "tensorboard": ("tensorboard>=2.18",),
    "wandb": ("wandb>=0.19",),
}


def missing(extra: str) -> list[str]:
    needed = _TRAIN if extra == "train" else REQUIREMENTS[extra]  # only a sweep draws
    specs = {name: find_spec(name) for name in (requirement.partition(">=")[0] for requirement in needed)}
    # A folder of logs named `wandb` is found too, but has no origin.
    return [name for name, spec in specs.items() if not (spec and spec.origin)]


def require(extra: str, feature: str) -> None:
    if absent := missing(extra):
        # The extra's own packages, since `crawlmill[extra]` would send pip to an index that lacks crawlmill.
        command = shlex.join([sys.executable, "-m", "pip", "install", *REQUIREMENTS[extra]])
        raise UsageError(f"{feature} needs {' and '.join(absent)}. Install the extra `{extra}`: {command}")
