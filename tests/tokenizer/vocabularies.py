"""Tokenizers and texts for the tests of this folder."""

import functools

import pyarrow as pa
import pytest
import tokenizers

from core.errors import RunError
from tokenizer.vocabulary import Tokenizer

TEXTS = [
    "The miller's wheel doesn't turn; WE'LL see 1234567 sacks  of grain.\n\n\tThen   rest. \n ",
    "def grind(grain):\r\n    return [g ** 2 for g in grain]  # 3.14\n",
    "हिन्दी भाषा में किताबें पढ़ना अच्छा है। தமிழ் மொழி 小麦を挽く。 Mühle e\u0301 ½ ٣ 👩‍🌾",
    "",
]


@functools.cache
def trained():
    return Tokenizer.train(TEXTS * 3, 500)


@functools.cache
def from_hub(name, end_of_text=None):
    try:
        return Tokenizer.load(name, end_of_text=end_of_text)
    except RunError as error:
        pytest.skip(f"needs {name} from Hugging Face: {error}")


def encode(tokenizer, *texts):
    return tokenizer.encode_documents(pa.array(texts, pa.string())).to_pylist()


def reference(folder):
    """Plain `tokenizers` over a saved folder: a function from a text to its ids."""
    backend = tokenizers.Tokenizer.from_file(str(folder / "tokenizer.json"))
    backend.encode_special_tokens = True
    return lambda text: backend.encode(text, add_special_tokens=False).ids


def saved_backend(backend, folder, **options):
    backend.save(str(folder / "tokenizer.json"))
    return Tokenizer.load(folder, **options)


def has_fast_path(tokenizer):
    return tokenizer._fast is not None
