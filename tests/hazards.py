"""Stages whose native code really crashes or hangs on marked pages. Workers import them from here."""

import ctypes
import resource

from pipeline.dedup.minhash import MinHash
from pipeline.filters.pii import Pii
from pipeline.mixing.tokenizing import PackedTokenizer


def misbehave(batch, place):
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    for text in batch["text"].to_pylist():
        if f"crash {place}" in text:
            ctypes.string_at(0)
        if f"hang {place}" in text:
            ctypes.PyDLL(None).pause()  # holds the interpreter's lock, as a spinning parser would


class FragilePii(Pii):
    def apply(self, batch):
        misbehave(batch, "pii")
        return super().apply(batch)


class FragileMinHash(MinHash):
    def keys(self, batch):
        misbehave(batch, "minhash")
        return super().keys(batch)


class FragileMinHashOnActors(FragileMinHash):
    runs_network = True


class FragileTokenizer(PackedTokenizer):
    def encode(self, batch):
        misbehave(batch, "tokenize")
        return super().encode(batch)
