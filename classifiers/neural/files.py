"""Find a transformers model's files, in a folder or on the hub, without importing torch."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import orjson

from core import extras
from core.config import user_path
from core.errors import UsageError
from core.models import ModelFile, fetch_from_hub, is_hub_id

WEIGHTS, CONFIG = "model.safetensors", "config.json"
BESIDE = (
    CONFIG, "generation_config.json", "tokenizer.json", "tokenizer_config.json", "special_tokens_map.json",
    "added_tokens.json", "chat_template.jinja", "vocab.txt", "vocab.json", "merges.txt", "spiece.model",
    "spm.model", "sentencepiece.bpe.model",
)  # fmt: skip


@dataclass(frozen=True)
class TransformerFiles:
    """Safe to pickle. Each file travels to other nodes, and is part of the run's fingerprint."""

    name: str
    files: tuple[ModelFile, ...]  # the weights first, each named MODEL/FILE

    @classmethod
    def find(cls, model: str, offline: bool, setting: str) -> Self:
        """`model` is a folder or a hub id, and `setting` the key or flag that gave it."""
        extras.require("transformers", f"{setting} '{model}'")
        folder = user_path(model)
        # A mistyped path must not turn into a request.
        if not folder.exists() and is_hub_id(model) and not (folder.parent.name and folder.parent.exists()):
            folder = fetch_from_hub(model, WEIGHTS, offline, BESIDE).parent
        for name in (CONFIG, WEIGHTS):
            if not (folder / name).is_file():
                raise UsageError(
                    f"{setting}: there is no {folder / name}. "
                    "Give a transformers model's folder, or its Hugging Face id (owner/repo)."
                )
        title = folder.resolve().name if folder == user_path(model) else model
        present = [name for name in (WEIGHTS, *BESIDE) if (folder / name).is_file()]
        return cls(title, tuple(ModelFile.at(folder / name, f"{title}/{name}") for name in present))

    @property
    def config(self) -> dict[str, Any]:
        path = next(file.path for file in self.files if file.name.endswith(f"/{CONFIG}"))
        try:
            return dict(orjson.loads(path.read_bytes()))
        except (ValueError, TypeError):
            raise UsageError(f"{path} is not a transformers config. Copy or download it again.") from None

    @contextmanager
    def folder(self) -> Iterator[Path]:
        """For `from_pretrained`. On another node the files do not lie together."""
        with tempfile.TemporaryDirectory(prefix="crawlmill-") as folder:
            for file in self.files:
                Path(folder, file.name.rpartition("/")[2]).symlink_to(file.path)
            yield Path(folder)
