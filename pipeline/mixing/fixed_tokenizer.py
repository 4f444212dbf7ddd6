"""One tokenizer for a series of runs, so that their shards can be trained on together."""

import base64
import json

from upath import UPath

from core import storage
from core.errors import RunError, UsageError
from core.formats import versions
from core.formats.manifest import FORMAT_VERSION, TokenizerInfo
from pipeline.mixing.settings import TRAINED, TokenizeSettings
from pipeline.mixing.tokenizing import PackedTokenizer


def load_fixed(
    path: UPath, settings: TokenizeSettings, named: PackedTokenizer | None
) -> PackedTokenizer | None:
    """The series' tokenizer, if it has one yet. `named` is the recipe's, or None if it would train one."""
    if not path.exists():
        return named
    record = versions.read_record(path, FORMAT_VERSION)
    try:
        info = TokenizerInfo(**record["info"])
        files = {name: base64.b64decode(content) for name, content in record["files"].items()}
    except (TypeError, KeyError, ValueError):
        raise RunError(
            f"{path} is damaged. Delete it, and name the earlier runs' tokenizer/ folder."
        ) from None
    if named and named.info.fingerprint != info.fingerprint:
        raise UsageError(
            f"the earlier runs used the tokenizer {info.name}, and this one names {named.info.name}. "
            f"Keep theirs with --set tokenize.tokenizer=train, or delete {path} to change it from now on."
        )
    if not named and record.get("trained_up_to") not in (None, settings.vocab_size):
        raise UsageError(
            f"the earlier runs trained their tokenizer with tokenize.vocab_size={record['trained_up_to']}. "
            f"Set that, or delete {path} to change it from now on."
        )
    return named or PackedTokenizer(info, files).with_id_type(settings)


def fix(path: UPath, settings: TokenizeSettings, packed: PackedTokenizer) -> None:
    """Make this the series' tokenizer, if that has none yet."""
    if not path.exists():
        record = {
            "format_version": FORMAT_VERSION,
            "info": packed.info.model_dump(),
            "trained_up_to": settings.vocab_size if settings.tokenizer == TRAINED else None,
            "files": {name: base64.b64encode(content).decode() for name, content in packed.files.items()},
        }
        storage.create_new(path, json.dumps(record).encode())
    if (storage.read_json(path) or {}).get("info", {}).get("fingerprint") != packed.info.fingerprint:
        raise RunError(f"another run has just fixed the tokenizer in {path}. Repeat the command to use that.")
