"""`--judge`: a language model that is given a prompt and answers with text."""

import os
import threading
from argparse import ArgumentParser, Namespace
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from core.errors import UsageError

if TYPE_CHECKING:
    from tokenizer.vocabulary import Tokenizer
    from training.model.llama import Llama

REPLY_TOKENS = 64  # of a local judge, which is asked for a verdict and not for an essay


def add_flags(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--judge", metavar="MODEL", help="a chat model's folder or hub id, or a name at --judge-endpoint")
    add("--judge-endpoint", metavar="URL", help="OpenAI-compatible; its key is in CRAWLMILL_ENDPOINT_KEY")


def judge_of(options: Namespace) -> Callable[[str], str] | None:
    """It can be pickled and shared by threads. It answers "" if it has no usable reply to a prompt."""
    model, url, offline = options.judge, options.judge_endpoint, getattr(options, "offline", False)
    if model is None and url is None:
        return None
    if model is None or not model.strip():
        raise UsageError("name the judge's model with --judge.")
    return _LocalJudge.checked(model, offline) if url is None else _ServedJudge.checked(url, model, offline)


class _ServedJudge:
    def __init__(self, url: str, model: str) -> None:
        from classifiers.labelling.endpoint import ChatServer

        self._url, self._server = url, ChatServer(url, model, ("--judge-endpoint", "--judge"))

    @classmethod
    def checked(cls, url: str, model: str, offline: bool) -> "_ServedJudge":
        from pipeline.sources.uris import is_loopback

        judge = cls(url, model)
        if offline and not is_loopback(url):
            raise UsageError(
                "--judge-endpoint is not on this machine. Leave out --offline, or use a local model."
            )
        return judge

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._url, self._server.name)  # each process reads the key for itself

    def __str__(self) -> str:
        return _without_folders(self._server.name)  # servers name a model by its path, too

    def __repr__(self) -> str:
        return f"served {self._server.name}"

    def __call__(self, prompt: str) -> str:
        from classifiers.labelling.rubric import NoAnswer

        try:
            return self._server.ask(prompt)
        except NoAnswer:
            return ""


class _LocalJudge:
    def __init__(self, model: str, offline: bool) -> None:
        self._model, self._offline = model, offline
        self._loaded: tuple[Llama, Tokenizer] | None = None
        self._turn = threading.Lock()

    @classmethod
    def checked(cls, model: str, offline: bool) -> "_LocalJudge":
        from core.config import user_path
        from core.extras import require

        require("train", "a --judge without --judge-endpoint")
        from tokenizer.vocabulary import Tokenizer
        from training.model.hub_config import locate_checked

        folder = locate_checked(model, offline)
        if not Tokenizer.load(folder).has_chat_template:
            raise UsageError(f"--judge {model} has no chat template. Name a model that was tuned to chat.")
        return cls(str(user_path(model).resolve()) if user_path(model).exists() else model, offline)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._model, self._offline)

    def __str__(self) -> str:
        return _without_folders(self._model)

    def __repr__(self) -> str:
        """By content, as a model may move, and every exported one is called `model`."""
        from training.model.hub_config import locate_model, model_fingerprint

        return model_fingerprint(locate_model(self._model, self._offline))

    def __call__(self, prompt: str) -> str:
        import torch

        from training.inference.generate import generate
        from training.model.hub_files import load_model, within_memory

        with self._turn, within_memory("serve the judge elsewhere with --judge-endpoint"):
            if self._loaded is None:  # a new thread's default GPU is the first, whatever its rank
                device = f"cuda:{os.environ.get('LOCAL_RANK', 0)}" if torch.cuda.is_available() else "cpu"
                self._loaded = load_model(self._model, self._offline, device)
            model, tokenizer = self._loaded
            ids = tokenizer.render_chat([{"role": "user", "content": prompt}], add_generation_prompt=True).ids
            if 0 < model.shape.context <= len(ids):
                return ""
            [made] = generate(model, [ids], tokenizer, REPLY_TOKENS)
            return tokenizer.decode(token for token in made if token not in tokenizer.stop_ids)


def _without_folders(model: str) -> str:
    """A hub id stays whole."""
    is_path = model.startswith(("/", ".", "~")) or model.count("/") > 1
    return model.rstrip("/").rpartition("/")[2] if is_path else model
