"""The one object that owns a vocabulary and its special tokens."""

import dataclasses
import hashlib
import json
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
import orjson
import pyarrow as pa
import tokenizers

from core.errors import UsageError
from core.models import fetch
from tokenizer import adoption, byte_level, chat, chat_template, extension, fast_path, fingerprints, sources

CL100K_URL = "https://openaipublic.blob.core.windows.net/encodings/cl100k_base.tiktoken"
CL100K_SHA256 = "223921b76ee99bde995b7ff738513eef100fb51d18c93597a113bcffe865b2a7"

_CHECKS_FILE = "crawlmill.json"  # what `save` found out, so that each worker need not
SAVED_FILES = {sources.TOKENIZER_FILE, sources.CONFIG_FILE, _CHECKS_FILE}
_BASES = "crawlmill_bases"  # in the config: an extension's fingerprint, and those of what it extends
_LONGEST_SLOW_TEXT = 250_000  # characters; `tokenizers` takes up to 1 kB of memory for each
_OUR_ROLES = {
    "bos_token": byte_level.BEGIN_OF_TEXT,
    "eos_token": byte_level.END_OF_TEXT,
    "pad_token": byte_level.PAD,
}


class Tokenizer:
    """Make one with `load`, `train` or `extended`."""

    def __init__(self, name: str, serialized: bytes, config: dict[str, Any]) -> None:
        """`serialized` is a tokenizer.json, and `config["eos_token"]` is one of its special tokens."""
        self.name = name
        self._serialized = serialized
        self._config = config
        spec = orjson.loads(serialized)
        vocab, added = spec["model"]["vocab"], spec["added_tokens"]
        ids = vocab.values() if isinstance(vocab, dict) else range(len(vocab))
        self.vocab_size: int = max(*ids, *(token["id"] for token in added)) + 1
        self._special = {token["content"]: token["id"] for token in added if token["special"]}
        self.end_of_text_id: int = self._special[config["eos_token"]]
        # The unknown token stands for text, so it is the one special token that a document may hold.
        unknown = spec["model"].get("unk_id", self._special.get(spec["model"].get("unk_token")))
        self._is_control = np.zeros(self.vocab_size, bool)
        self._is_control[[id_ for id_ in self._special.values() if id_ != unknown]] = True
        self._is_control[self.end_of_text_id] = True

    @classmethod
    def load(cls, name: str | Path, offline: bool = False, end_of_text: str | None = None) -> Self:
        """`name` is a hub id, a folder, a tokenizer.json, "gpt2" or "cl100k_base"."""
        name = str(name)
        if name.lower() == "cl100k_base":
            ranks = fetch("cl100k_base.tiktoken", CL100K_URL, CL100K_SHA256, offline)
            backend = byte_level.from_tiktoken_file(ranks.path, byte_level.CL100K_PATTERN)
            return cls._adopt(name, backend, _OUR_ROLES, end_of_text)
        file = sources.locate(name, offline)
        config = sources.read_config(file)
        if end_of_text is None and (saved := cls._load_saved(name, file, config)):
            return saved
        backend = sources.read_tokenizer(file)
        return cls._adopt(name, backend, config | sources.token_roles(file, config, backend), end_of_text)

    @classmethod
    def train(cls, texts: Iterable[str], vocab_size: int) -> Self:
        """A byte-level BPE of at most `vocab_size` ids, the reserved tokens among them."""
        return cls._adopt("trained on the documents", byte_level.train(texts, vocab_size), _OUR_ROLES, None)

    def extended(self, texts: Iterable[str], tokens: int, ascii_too: bool = False) -> Self:
        """A copy with up to `tokens` more, after every old id. ASCII keeps its ids unless `ascii_too`."""
        backend = extension.extend(self.name, self._serialized, texts, tokens, ascii_too)
        grown = self._adopt(f"{self.name}, extended", backend, self._config, None)
        grown._config[_BASES] = {grown.fingerprint: self._readable_fingerprints()}
        return grown

    @classmethod
    def _adopt(
        cls, name: str, backend: tokenizers.Tokenizer, config: dict[str, Any], end: str | None
    ) -> Self:
        config = adoption.prepare(name, backend, config, end)
        return cls(name, backend.to_str().encode(), config)

    @classmethod
    def _load_saved(cls, name: str, file: Path, config: dict[str, Any]) -> Self | None:
        """The tokenizer with its checks done, if the folder is still as `save` wrote it."""
        try:
            checks = orjson.loads(file.with_name(_CHECKS_FILE).read_bytes())
        except (FileNotFoundError, orjson.JSONDecodeError):
            return None
        serialized = file.read_bytes()
        if checks.get("holds_for") != _checked_state(serialized, config):
            return None
        saved = cls(name, serialized, config)
        saved.fingerprint = checks["fingerprint"]
        saved._plan = checks["fast_path"] and fast_path.Plan(**checks["fast_path"])
        return saved

    def save(self, folder: Path) -> None:
        """Write Hugging Face's format, which `AutoTokenizer.from_pretrained` reads."""
        checks = {
            "holds_for": _checked_state(self._serialized, self._config),
            "fingerprint": self.fingerprint,
            "fast_path": self._plan and dataclasses.asdict(self._plan),
        }
        folder.mkdir(parents=True, exist_ok=True)
        (folder / sources.TEMPLATE_FILE).unlink(missing_ok=True)  # another tokenizer's would win over ours
        (folder / sources.TOKENIZER_FILE).write_bytes(self._serialized)
        for name, values in ((sources.CONFIG_FILE, self._config), (_CHECKS_FILE, checks)):
            (folder / name).write_text(json.dumps(values, indent=2, sort_keys=True) + "\n")

    @cached_property
    def fingerprint(self) -> str:
        """A hash of all that decides a document's ids."""
        return next(fingerprints.own_and_earlier(self._serialized, self.end_of_text_id))

    def reads_shards_of(self, fingerprint: str) -> bool:
        """Whether this is the tokenizer with that fingerprint, at most with tokens appended."""
        return fingerprint == self.fingerprint or fingerprint in self._readable_fingerprints()

    def _readable_fingerprints(self) -> list[str]:
        own = list(fingerprints.own_and_earlier(self._serialized, self.end_of_text_id))
        # By fingerprint, so that a config left beside another tokenizer.json vouches for nothing.
        return own + [base for one in own for base in self._config.get(_BASES, {}).get(one, [])]

    @property
    def begin_id(self) -> int | None:
        return self._special.get(self._config.get("bos_token"))

    @property
    def pad_id(self) -> int | None:
        """It may be an end token too, so padding cannot be told by its id."""
        return self._special.get(self._config.get("pad_token"))

    @property
    def end_of_turn_id(self) -> int | None:
        """The control token that the chat template puts after an answer."""
        return self._chat.end_of_turn_id if self.has_chat_template else None

    @property
    def stop_ids(self) -> list[int]:
        """The ids that end a generated text."""
        end_of_turn = self.end_of_turn_id
        return [self.end_of_text_id, *([] if end_of_turn in (None, self.end_of_text_id) else [end_of_turn])]

    @property
    def has_chat_template(self) -> bool:
        return bool(self._config.get("chat_template"))

    def for_chat(self) -> Self:
        """Itself if it has a chat template, else a copy with ours and any tokens that ours needs."""
        if self.has_chat_template:
            return self
        roles = {
            role: ours for role, ours in _OUR_ROLES.items() if self._config.get(role) not in self._special
        }
        needed = [*roles.values(), byte_level.START_HEADER, byte_level.END_HEADER, byte_level.END_OF_TURN]
        serialized = self._serialized
        if missing := [token for token in needed if token not in self._special]:
            backend = tokenizers.Tokenizer.from_buffer(serialized)
            backend.add_special_tokens(missing)
            added = orjson.loads(backend.to_str())["added_tokens"]
            serialized = orjson.dumps(orjson.loads(serialized) | {"added_tokens": added})
        # GPT-2 has one token for a blank line that ends a prompt, but two for the same before an answer.
        blank_line, answer = self._encode("\n\n").tolist(), self._encode("\n\nA").tolist()
        template = chat_template.llama3_layout("\n\n" if answer[: len(blank_line)] == blank_line else "\n")
        return type(self)(self.name, serialized, self._config | roles | {"chat_template": template})

    def render_chat(self, messages: chat.Messages, add_generation_prompt: bool = False) -> chat.RenderedChat:
        """Each message has a `role` and a `content`. Only the template can write a control token."""
        return self._chat.render(messages, add_generation_prompt)

    def encode_prompt(self, text: str) -> np.ndarray:
        """Plain text to continue, after the begin token if the tokenizer's post-processor adds one."""
        return np.concatenate([self._prompt_start, self._encode(text)])

    def encode_documents(self, texts: pa.StringArray | pa.ChunkedArray) -> pa.LargeListArray:
        """Each text's ids and then end-of-text, the only control token in it. A null text is empty."""
        end = np.array([self.end_of_text_id], np.uint32)
        documents = [self._encode(text.as_py() or "") for text in texts]
        offsets = np.cumsum([0, *(len(ids) + 1 for ids in documents)], dtype=np.int64)
        values = np.concatenate([end[:0], *(part for ids in documents for part in (ids, end))])
        return pa.LargeListArray.from_arrays(offsets, values)

    def decode(self, ids: Iterable[int]) -> str:
        return self._backend.decode([int(id_) for id_ in ids], skip_special_tokens=False)

    def _encode(self, text: str) -> np.ndarray:
        ids = self._fast.encode(text) if self._fast else None
        if ids is None:
            ids = np.concatenate(
                [self._encode_slowly(part) for part in byte_level.cut(text, _LONGEST_SLOW_TEXT)]
            )
        return self._spell_out_controls(ids)

    def _encode_slowly(self, text: str) -> np.ndarray:
        try:
            return np.array(self._backend.encode(text, add_special_tokens=False).ids, np.uint32)
        except BaseException as error:
            if not fast_path.is_engine_failure(error) or len(text) < 2:
                raise
        # The regex engine has given up on a long run, which is shorter in each half.
        middle = len(text) // 2
        return np.concatenate([self._encode_slowly(text[:middle]), self._encode_slowly(text[middle:])])

    def _spell_out_controls(self, ids: np.ndarray) -> np.ndarray:
        """Some models, such as T5's, hold `</s>` as an ordinary piece too and find it in any text."""
        if not self._is_control[ids].any():
            return ids
        spelled: list[int] = []
        for id_ in ids.tolist():
            if self._is_control[id_]:
                pieces = map(self._backend.model.tokenize, self._backend.id_to_token(id_) or "")
                spelled += [token.id for piece in pieces for token in piece if not self._is_control[token.id]]
            else:
                spelled.append(id_)
        return np.array(spelled, np.uint32)

    @cached_property
    def _prompt_start(self) -> np.ndarray:
        probe = self._backend.encode("a")
        return np.array(probe.ids[: [*probe.special_tokens_mask, 0].index(0)], np.uint32)

    @cached_property
    def _chat(self) -> chat.ChatRenderer:
        if not self.has_chat_template:
            raise UsageError(f"{self.name} has no chat template. Fine-tune it with `crawlmill train sft`.")
        template = chat_template.compile_template(self.name, self._config)
        return chat.ChatRenderer(self.name, template, self._serialized, self._spell_out_controls)

    @cached_property
    def _plan(self) -> fast_path.Plan | None:
        return fast_path.make_plan(orjson.loads(self._serialized))

    @cached_property
    def _fast(self) -> fast_path.FastEncoder | None:
        return fast_path.FastEncoder(orjson.loads(self._serialized), self._plan) if self._plan else None

    @cached_property
    def _backend(self) -> tokenizers.Tokenizer:
        backend = tokenizers.Tokenizer.from_buffer(self._serialized)
        backend.encode_special_tokens = True  # as plain text; no file keeps this switch
        return backend

    def __getstate__(self) -> dict[str, Any]:
        """Pickling would lose the backend's switch, so the engines are built again."""
        return {key: value for key, value in vars(self).items() if key not in ("_backend", "_fast", "_chat")}


def _checked_state(serialized: bytes, config: dict[str, Any]) -> list[Any]:
    return [hashlib.sha256(serialized).hexdigest(), config.get("eos_token"), *fast_path.engine_versions()]
