"""Our own byte-level BPE vocabularies: converted from tiktoken's format, or trained."""

import base64
from collections.abc import Iterable, Iterator
from pathlib import Path

import orjson
import tokenizers
from tokenizers import Regex, decoders, models, pre_tokenizers, trainers

from core.errors import UsageError

# Llama 3's order, which after cl100k_base's 100,256 tokens gives end-of-text its usual id, 100,257.
BEGIN_OF_TEXT, END_OF_TEXT, PAD = "<|begin_of_text|>", "<|end_of_text|>", "<|pad|>"
START_HEADER, END_HEADER, END_OF_TURN = "<|start_header_id|>", "<|end_header_id|>", "<|eot_id|>"
RESERVED = (
    BEGIN_OF_TEXT,
    END_OF_TEXT,
    PAD,
    START_HEADER,
    END_HEADER,
    END_OF_TURN,
    *(f"<|reserved_special_token_{n}|>" for n in range(26)),
)

# tiktoken's own spelling cannot be used: Hugging Face's regex engine reads `{1,3}+` and `$` otherwise.
CL100K_PATTERN = (
    r"'(?i:[sdmt]|ll|ve|re)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*"
    r"|\s+\z|\s*[\r\n]|\s+(?!\S)|\s+"
)
GPT2_PATTERN = r"'(?:[sdmt]|ll|ve|re)| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+"


def with_marks(pattern: str) -> str:
    """The same, but a word holds its combining marks and zero-width joiners, as Indian scripts need."""
    return pattern.replace(r"?\p{L}+", r"?\p{L}[\p{L}\p{M}\x{200C}\x{200D}]*")


MARKS_PATTERN = with_marks(CL100K_PATTERN)

LONGEST_TRAINED_WORD = 96  # bytes; the trainer's time grows with the square of a word's length
_LONGEST_TRAINED_TEXT = 20_000  # characters; the trainer holds 256 texts at a time, at 100 times their size

# Hugging Face writes each byte as a visible character: its own where it has one, else one from U+0100 on.
_HIDDEN_BYTES = [*range(0x21), *range(0x7F, 0xA1), 0xAD]
_CHARACTER_OF_BYTE = {byte: 0x100 + n for n, byte in enumerate(_HIDDEN_BYTES)}
_BYTE_OF_CHARACTER = [*range(0x100), *_HIDDEN_BYTES]


def token_text(token: bytes) -> str:
    return token.decode("latin-1").translate(_CHARACTER_OF_BYTE)


def token_bytes(text: str) -> bytes:
    return text.translate(_BYTE_OF_CHARACTER).encode("latin-1")


def from_tiktoken_file(path: Path, pattern: str) -> tokenizers.Tokenizer:
    """Read lines of `base64(token) rank`."""
    fields = path.read_bytes().split()
    ranks = {
        token_text(base64.b64decode(token)): int(rank)
        for token, rank in zip(fields[::2], fields[1::2], strict=True)
    }
    # tiktoken joins any two neighbours that spell a token, so every way to cut a token in two is a merge.
    merges = [
        (token[:cut], token[cut:])
        for token in sorted(ranks, key=ranks.__getitem__)
        for cut in range(1, len(token))
        if token[:cut] in ranks and token[cut:] in ranks
    ]
    return _with_reserved_tokens(models.BPE(ranks, merges, ignore_merges=True), pattern)


def train(texts: Iterable[str], vocab_size: int) -> tokenizers.Tokenizer:
    """`vocab_size` counts the reserved tokens; too little text gives fewer."""
    if vocab_size < (least := 256 + len(RESERVED)):
        raise UsageError(
            f"a vocabulary of {vocab_size} tokens is too small: it needs {least}, "
            f"for 256 bytes and {len(RESERVED)} reserved tokens."
        )
    splitter = pre_tokenizers.Sequence(
        [*_splitters(MARKS_PATTERN), pre_tokenizers.FixedLength(LONGEST_TRAINED_WORD)]
    )
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    vocab, merges = learn(in_parts(texts), splitter, alphabet, vocab_size - least)
    return _with_reserved_tokens(models.BPE(vocab, merges), MARKS_PATTERN)


def learn(
    texts: Iterable[str], splitter: pre_tokenizers.PreTokenizer, alphabet: list[str], tokens: int
) -> tuple[dict[str, int], list[tuple[str, str]]]:
    """The vocabulary and merges of a BPE with up to `tokens` beyond its alphabet, each seen twice or more."""
    learner = tokenizers.Tokenizer(models.BPE())
    learner.pre_tokenizer = splitter
    trainer = trainers.BpeTrainer(
        vocab_size=len(alphabet) + tokens, min_frequency=2, initial_alphabet=alphabet, show_progress=False
    )
    learner.train_from_iterator(texts, trainer)
    learned = orjson.loads(learner.to_str())["model"]
    return learned["vocab"], [tuple(pair) for pair in learned["merges"]]


def in_parts(texts: Iterable[str]) -> Iterator[str]:
    return (part for text in texts for part in cut(text, _LONGEST_TRAINED_TEXT))


def cut(text: str, longest: int) -> Iterator[str]:
    """Parts of at most `longest` characters, cut before a space where the part's second half has one."""
    start = 0
    while len(text) - start > longest:
        space = text.rfind(" ", start + longest // 2 + 1, start + longest + 1)
        end = space if space >= 0 else start + longest
        yield text[start:end]
        start = end
    yield text[start:]


def _splitters(pattern: str) -> list[pre_tokenizers.PreTokenizer]:
    return [
        pre_tokenizers.Split(Regex(pattern), "isolated"),
        pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False),
    ]


def _with_reserved_tokens(model: models.BPE, pattern: str) -> tokenizers.Tokenizer:
    built = tokenizers.Tokenizer(model)
    built.pre_tokenizer = pre_tokenizers.Sequence(_splitters(pattern))
    built.decoder = decoders.ByteLevel()
    built.add_special_tokens(list(RESERVED))
    return built
