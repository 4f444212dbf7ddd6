"""Between a user's text and a model's ids. No torch here."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
import pydantic
from upath import UPath

from core import storage
from core.formats.training_folder import RECORD_FILE
from tokenizer.vocabulary import Tokenizer
from training.accounts.record import TrainingRecord

_UNFINISHED = "\ufffd"  # what a part of a character decodes to
_CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


@dataclass(frozen=True)
class PlainText:
    """Encodes text as the model read it in pretraining."""

    tokenizer: Tokenizer
    unused_start: int = 0  # ids that the tokenizer puts first, and that the model never saw there

    @classmethod
    def of(cls, folder: Path, tokenizer: Tokenizer) -> Self:
        """Our pretraining has no begin token, even with a tokenizer that adds one."""
        try:
            stages = TrainingRecord.model_validate(storage.read_json(UPath(folder / RECORD_FILE))).stages
        except pydantic.ValidationError:  # another trainer's model
            return cls(tokenizer)
        from_scratch = bool(stages) and stages[0].base_model is None
        return cls(tokenizer, len(tokenizer.encode_prompt("")) if from_scratch else 0)

    def encode(self, text: str) -> np.ndarray:
        return self.tokenizer.encode_prompt(text)[self.unused_start :].astype(np.int64)

    def given(self, ids: np.ndarray) -> tuple[int, int]:
        """How many of a text's first ids cannot be scored, and the bytes of the text that they hold.

        Nothing predicts the first. If it ends inside a character, the rest of that is given too.
        """
        if begin := len(self.encode("")):
            return begin, 0
        count = 1
        while True:
            start = self.tokenizer.decode(ids[:count])
            whole = not start.endswith(_UNFINISHED) or np.array_equal(self.encode(start), ids[:count])
            if whole or count >= len(ids):
                return count, len(start.encode())
            count += 1 + count // 16  # faster and faster, as some texts never have a boundary


def decode_stream(tokenizer: Tokenizer, ids: Iterable[int], before: Iterable[int] = ()) -> Iterator[str]:
    """The text that `ids` add to `before`, in pieces of whole characters."""
    shown = list(before)  # a token's text can depend on whether another precedes it
    held: list[int] = []

    def added() -> str:
        return tokenizer.decode(shown + held)[len(tokenizer.decode(shown)) :]

    for id_ in ids:
        held.append(id_)
        if (piece := added()) and not piece.endswith(_UNFINISHED):
            yield piece
            shown, held = held, []
    yield added()


def for_terminal(text: str) -> str:
    """With what a terminal would obey, other than line feeds and tabs, written out as escapes."""
    return _CONTROLS.sub(lambda control: ascii(control[0])[1:-1], text)
