"""Find a tokenizer by its name, and read its files in Hugging Face's format."""

import json
from pathlib import Path
from typing import Any

import tokenizers

from core.config import user_path
from core.errors import UsageError
from core.models import fetch_from_hub, is_hub_id
from core.user_files.text import read_text

MAX_CHARACTERS = 1 << 28
TOKENIZER_FILE, CONFIG_FILE, TEMPLATE_FILE = "tokenizer.json", "tokenizer_config.json", "chat_template.jinja"
_ROLES_FILE, _MODEL_FILE = "special_tokens_map.json", "config.json"
_SHORT_NAMES = {"gpt2": "openai-community/gpt2"}
_USUAL_ENDS = ("<|end_of_text|>", "<|endoftext|>", "</s>", "<eos>")


def locate(name: str, offline: bool) -> Path:
    """The tokenizer.json that `name` stands for, downloaded with its config if need be."""
    repo = _SHORT_NAMES.get(name.lower(), name)
    path = user_path(name)
    if name and name.lower() not in _SHORT_NAMES and path.exists():
        file = path / TOKENIZER_FILE if path.is_dir() else path
        if not file.is_file():
            raise UsageError(
                f"{path} holds no {TOKENIZER_FILE}. Name a tokenizer's folder; transformers' "
                "save_pretrained() writes that file for an older one."
            )
        return file
    if not is_hub_id(repo) or repo.count("/") > 1 or repo.endswith(".json"):
        raise UsageError(
            f"there is no tokenizer at '{name}'. Give a folder, a {TOKENIZER_FILE}, "
            "a Hugging Face id such as openai-community/gpt2, or one of gpt2 and cl100k_base."
        )
    return fetch_from_hub(
        repo, TOKENIZER_FILE, offline, (CONFIG_FILE, TEMPLATE_FILE, _ROLES_FILE, _MODEL_FILE)
    )


def read_tokenizer(file: Path) -> tokenizers.Tokenizer:
    text = _read(file)
    try:
        return tokenizers.Tokenizer.from_str(text)
    except Exception as error:  # `tokenizers` raises nothing narrower
        raise UsageError(
            f"{file} is not a Hugging Face {TOKENIZER_FILE} ({error}). Name that file or its folder."
        ) from None


def read_config(file: Path) -> dict[str, Any]:
    """The config beside a tokenizer.json, with the chat template and older files' roles folded in."""
    if file.name != TOKENIZER_FILE:  # a folder's config describes that file alone
        return {}
    config = _read_object(file.with_name(CONFIG_FILE))
    for role, token in _read_object(file.with_name(_ROLES_FILE)).items():
        config[role] = config.get(role) or token
    if (template := file.with_name(TEMPLATE_FILE)).is_file():
        config["chat_template"] = _read(template)
    return config


def token_roles(file: Path, config: dict[str, Any], backend: tokenizers.Tokenizer) -> dict[str, str]:
    """The begin, end and pad tokens: the config's, else the model's, else one with a usual name."""
    model = _read_object(file.with_name(_MODEL_FILE)) if file.name == TOKENIZER_FILE else {}
    roles = {}
    for role in ("bos_token", "eos_token", "pad_token"):
        token, id_ = config.get(role), model.get(f"{role}_id")
        if isinstance(token, dict):
            token = token.get("content")
        if isinstance(id_, list) and id_:
            id_ = id_[0]
        if not token and isinstance(id_, int) and id_ >= 0:
            token = backend.id_to_token(id_)
        if token:
            roles[role] = token
    usual = [token for token in _USUAL_ENDS if backend.token_to_id(token) is not None]
    return {"eos_token": usual[0]} | roles if usual else roles


def _read(file: Path) -> str:
    return read_text(file, MAX_CHARACTERS, "Name a tokenizer's own file.")


def _read_object(file: Path) -> dict[str, Any]:
    if not file.is_file():
        return {}
    try:
        values = json.loads(_read(file))
    except (ValueError, RecursionError) as error:
        raise UsageError(f"{file} is not JSON ({error}). Mend it or copy it again.") from None
    if not isinstance(values, dict):
        raise UsageError(f"{file} must hold a JSON object. Mend it or copy it again.")
    return values
