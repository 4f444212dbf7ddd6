"""Our packages have common names, which a user's own `pipeline.py` can hide."""

import importlib.util
import sys
from pathlib import Path

PACKAGES = ("core", "classifiers", "tokenizer", "pipeline", "training", "dashboard", "flows")
HOME = Path(__file__).resolve().parents[1]


def refuse_shadowed_packages() -> None:
    """Say which file is in the way, where Python would report some missing submodule."""
    if str(HOME) not in sys.path:  # after an editable install, any folder named `tokenizer` would win
        sys.path.append(str(HOME))
    if sys.argv[:1] == ["-m"] and "crawlmill" in sys.orig_argv and sys.path[0] == str(Path.cwd()):
        sys.path.append(sys.path.pop(0))  # `python -m crawlmill` needs nothing from the working directory
    for name in PACKAGES:
        spec = None if name in sys.modules else importlib.util.find_spec(name)
        origin = spec.origin if spec else getattr(sys.modules.get(name), "__file__", None)
        if origin and Path(origin).resolve().parent != HOME / name:
            culprit = Path(origin).parent if origin.endswith("__init__.py") else origin
            raise ImportError(f"{culprit} hides crawlmill's own package '{name}'. Rename it and run again.")
