"""Turn each part's kept documents into token ids, with a small index that the mix reads."""

import hashlib
import math
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TypedDict

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from upath import UPath

from core.errors import UsageError
from core.formats.manifest import TokenizerInfo, fingerprint
from core.hashing import hash_strings
from pipeline.mixing.annealing import scores
from pipeline.mixing.earlier_tokens import EarlierTokens
from pipeline.mixing.mix import Sampler
from pipeline.mixing.settings import TokenizeSettings
from pipeline.steps.parts import Casualty, Corpus, Part
from pipeline.steps.rows import alive, on_survivors
from pipeline.tasks.attempt import Attempt
from pipeline.tasks.phases import Phases, numbered
from pipeline.tasks.pieces import Piece, PieceWriter, read_batches
from tokenizer.vocabulary import Tokenizer

TOKENIZE_VERSION = 2  # raise it when the same documents and settings give other shards
TRAINING_BYTES, TRAINING_PARTS = 32 << 20, 64  # a trained tokenizer learns from this much of the corpus
TRAINING_CHARACTERS_EACH = 200_000
# The trainer takes about 100 bytes for each byte of a new word, and text without spaces is all new.
NEW_WORD_WEIGHT = 16

_unpacked: dict[str, Tokenizer] = {}


class Tokenized(TypedDict):
    ids: Piece
    index: Piece  # the same rows, without `id` and `input_ids`
    casualties: list[Casualty]


@dataclass(frozen=True)
class PackedTokenizer:
    """A tokenizer's saved files, which can travel to any worker or storage."""

    info: TokenizerInfo
    files: dict[str, bytes]

    @property
    def checksums(self) -> dict[str, str]:
        """They cover the config and chat template too, which the tokenizer's fingerprint does not."""
        return {name: hashlib.sha256(content).hexdigest() for name, content in self.files.items()}

    def with_id_type(self, settings: TokenizeSettings) -> "PackedTokenizer":
        dtype = id_type(self.info.vocab_size, settings)
        return PackedTokenizer(self.info.model_copy(update={"dtype": dtype}), self.files)

    def unpack(self) -> Tokenizer:
        """Once for each process."""
        if self.info.fingerprint not in _unpacked:
            with tempfile.TemporaryDirectory(prefix="crawlmill-") as folder:
                for name, content in self.files.items():
                    Path(folder, name).write_bytes(content)
                _unpacked.clear()
                _unpacked[self.info.fingerprint] = Tokenizer.load(folder, offline=True)
        return _unpacked[self.info.fingerprint]

    def encode(self, batch: pa.RecordBatch) -> pa.Array:
        """The ids of each `text`, taken from `known_ids` where that has them."""
        narrow = pa.large_list(pa.type_for_alias(self.info.dtype))
        known = batch["known_ids"].cast(narrow)
        if not known.null_count:
            return known
        fresh = self.unpack().encode_documents(batch["text"].filter(known.is_null())).cast(narrow)
        if len(fresh) == len(known):
            return fresh
        is_new = known.is_null().to_numpy(zero_copy_only=False)
        rows = np.where(is_new, len(known) + is_new.cumsum() - 1, np.arange(len(known)))
        return pa.concat_arrays([known, fresh]).take(rows)


def id_type(vocab_size: int, settings: TokenizeSettings) -> str:
    smallest = "uint16" if vocab_size <= 1 << 16 else "uint32"
    if settings.dtype == "uint16" != smallest:
        raise UsageError(f"tokenize.dtype: uint16 cannot hold {vocab_size:,} token ids. Use auto or uint32.")
    return smallest if settings.dtype == "auto" else settings.dtype


def pack(tokenizer: Tokenizer, settings: TokenizeSettings) -> PackedTokenizer:
    info = TokenizerInfo(
        name=tokenizer.name,
        fingerprint=tokenizer.fingerprint,
        vocab_size=tokenizer.vocab_size,
        end_of_text_id=tokenizer.end_of_text_id,
        dtype=id_type(tokenizer.vocab_size, settings),
    )
    with tempfile.TemporaryDirectory(prefix="crawlmill-") as folder:
        tokenizer.save(Path(folder))
        return PackedTokenizer(
            info, {path.name: path.read_bytes() for path in sorted(Path(folder).iterdir())}
        )


def train_tokenizer(phases: Phases, corpus: Corpus, sampler: Sampler) -> PackedTokenizer:
    settings = sampler.tokenize
    deciding = settings.model_dump(include={"vocab_size", "validation_fraction", "dtype"})
    state = fingerprint(corpus.fingerprint, TOKENIZE_VERSION, deciding)
    parts = corpus.parts[:: math.ceil(len(corpus.parts) / TRAINING_PARTS)]
    [(info, paths)] = phases.run("train tokenizer", state, _train, sampler, numbered([parts]))
    files = {name: (phases.root / path).read_bytes() for name, path in paths.items()}
    return PackedTokenizer(TokenizerInfo(**info), files)


def _train(attempt: Attempt, sampler: Sampler, parts: list[Part]) -> tuple[dict, dict[str, str]]:
    with attempt.timing("tokenize"):
        texts = _training_texts(attempt.root, parts, sampler)
        packed = pack(Tokenizer.train(texts, sampler.tokenize.vocab_size), sampler.tokenize)
    paths = {name: attempt.new_path(name) for name in packed.files}
    for name, content in packed.files.items():
        with attempt.create(paths[name]) as stream:
            stream.write(content)
    return packed.info.model_dump(), paths


def _training_texts(root: UPath, parts: list[Part], sampler: Sampler) -> Iterator[str]:
    seen: set[bytes] = set()
    used = 0
    for number, part in enumerate(parts, 1):
        for text in _not_held_out(root, part, sampler):
            if used >= TRAINING_BYTES * number // len(parts):
                break
            sample = text[:TRAINING_CHARACTERS_EACH]
            new = set(sample.encode().split()) - seen
            seen |= new
            used += len(sample) + NEW_WORD_WEIGHT * sum(map(len, new))
            yield sample


def _not_held_out(root: UPath, part: Part, sampler: Sampler) -> Iterator[str]:
    for batch in part.batches(root):
        texts = alive(batch)["text"]
        yield from texts.filter(~sampler.held_out(hash_strings(texts))).to_pylist()


def tokenize(phases: Phases, corpus: Corpus, packed: PackedTokenizer) -> list[Tokenized]:
    encoding = fingerprint(TOKENIZE_VERSION, packed.info.fingerprint, packed.info.dtype)
    earlier = phases.left_by_others("tokenize", encoding, corpus.fingerprint, corpus.tasks())
    items = [(part, [left["ids"]] if left else []) for part, left in zip(corpus.parts, earlier, strict=True)]
    return phases.run(
        "tokenize", f"{encoding}-{corpus.fingerprint}", _tokenize_part, packed, corpus.tasks(items)
    )


def _tokenize_part(attempt: Attempt, packed: PackedTokenizer, item: tuple[Part, list[Piece]]) -> Tokenized:
    part, earlier = item[0], EarlierTokens(read_batches(attempt.root, item[1]))
    casualties: list[Casualty] = []
    with PieceWriter(attempt, "ids") as ids, PieceWriter(attempt, "index") as index:
        for batch in part.batches_with_progress(attempt):
            kept = alive(batch)
            with attempt.timing("tokenize"):
                text_hashes = hash_strings(kept["text"])
                kept = kept.append_column("text_hash", pa.array(text_hashes))
                kept = kept.append_column("known_ids", earlier.of(kept["position"], text_hashes))
                kept, input_ids = on_survivors(attempt, "tokenize", packed.encode, kept, casualties)
            rows = {
                "position": kept["position"],
                "language": kept["language"],
                "domain": kept["domain"],
                "source_name": kept["source_name"],
                "score": scores(kept),
                "id_hash": hash_strings(kept["id"]),
                "text_hash": kept["text_hash"],
                "tokens": pc.list_value_length(input_ids),
            }
            index.write(pa.record_batch(rows))
            ids.write(pa.record_batch({**rows, "id": kept["id"], "input_ids": input_ids}))
    return Tokenized(ids=ids.piece, index=index.piece, casualties=casualties)
