"""The fast path against plain `tokenizers`."""

import functools
import gzip
import itertools
import json

import pytest
import tiktoken
import tokenizers
from hypothesis import given, settings
from hypothesis import strategies as st
from tokenizers import Regex, decoders, models, normalizers, pre_tokenizers

from tests.support import shared
from tests.tokenizer.vocabularies import TEXTS, encode, from_hub, has_fast_path, reference, saved_backend
from tokenizer import byte_level, fast_path

BYTES = {byte_level.token_text(bytes([byte])): byte for byte in range(256)}
SPLITTERS = [
    pre_tokenizers.ByteLevel(add_prefix_space=False),
    pre_tokenizers.Sequence([pre_tokenizers.Digits(True), pre_tokenizers.ByteLevel(add_prefix_space=False)]),
    *(
        pre_tokenizers.Sequence(
            [
                pre_tokenizers.Split(Regex(pattern), "isolated"),
                pre_tokenizers.ByteLevel(False, use_regex=False),
            ]
        )
        for pattern in fast_path.SHARED_PATTERNS
    ),
    pre_tokenizers.Sequence(
        [
            pre_tokenizers.Digits(True),
            pre_tokenizers.Split(Regex(byte_level.with_marks(byte_level.GPT2_PATTERN)), "isolated"),
            pre_tokenizers.ByteLevel(False, use_regex=False),
        ]
    ),
]
TRICKY = [
    *"aZ'sSſKlLrevdmt19²½٣ \t\r\n\x0b\x1c\x85\xa0\u2028\u3000.(_é\u0301\u200dकि字😀",
    "'ll",
    "'VE",
    "  ",
]


@pytest.fixture
def without_sweep(monkeypatch):
    monkeypatch.setattr(fast_path, "_disputed_characters", lambda splits_digits: [])


def bpe(merges, extra=(), splitter=SPLITTERS[0], **options):
    tokens = dict.fromkeys([*extra, *(left + right for left, right in merges)])
    vocab = BYTES | {token: 256 + n for n, token in enumerate(tokens)}
    backend = tokenizers.Tokenizer(models.BPE(vocab, merges, **options))
    backend.pre_tokenizer, backend.decoder = splitter, decoders.ByteLevel()
    backend.add_special_tokens(["</s>"])
    return backend


@functools.cache
def plan_for(index):
    return fast_path.make_plan(json.loads(bpe([], splitter=SPLITTERS[index]).to_str()))


def assert_cut_alike(index, text):
    """With each expected piece as a token and no merges, tiktoken's ids show where it cuts."""
    pieces = [byte_level.token_bytes(piece) for piece, _ in SPLITTERS[index].pre_tokenize_str(text)]
    ranks = {token: n for n, token in enumerate(dict.fromkeys([*(bytes([b]) for b in range(256)), *pieces]))}
    for left, right in itertools.pairwise(pieces):  # so that a missed cut shows too
        ranks.setdefault(left + right, len(ranks))
    theirs = tiktoken.Encoding("", pat_str=plan_for(index).pattern, mergeable_ranks=ranks, special_tokens={})
    assert theirs.encode_ordinary(text) == [ranks[piece] for piece in pieces]


@pytest.mark.parametrize("index", range(len(SPLITTERS)))
@settings(max_examples=40)
@given(
    st.lists(st.sampled_from(TRICKY), min_size=100, max_size=200).map("".join),
    st.sampled_from(["", " ", "\n "]),
)
def test_both_engines_cut_text_alike(index, text, ending):
    assert_cut_alike(index, text + ending)


@pytest.mark.parametrize("class_", [r"\p{L}", r"\p{M}", r"\p{N}", r"\s", "(?i:[sdmtlver])"])
def test_both_engines_class_every_code_point_alike_or_it_is_avoided(class_):
    characters = "".join(map(chr, [*range(0xD800), *range(0xE000, 0x110000)]))
    finder = tiktoken.Encoding(
        "", pat_str=class_, mergeable_ranks={bytes([b]): b for b in range(256)}, special_tokens={}
    )
    ours = set(finder.decode(finder.encode_ordinary(characters)))
    theirs = set(
        normalizers.Replace(Regex(f"(?:(?!{class_})[\\s\\S]){{1,500}}"), "").normalize_str(characters)
    )

    assert len(ours) > 10
    assert ours ^ theirs <= set(plan_for(0).avoided)


def test_digits_newer_than_the_regex_engine_are_avoided():
    """`Digits` asks Rust's standard library, whose Unicode can be the newer."""
    avoided = set(plan_for(1).avoided)
    characters = [chr(point) for point in range(0x10000, 0x20000) if chr(point) not in avoided]

    assert_cut_alike(1, "! " + "! ".join(characters))


@settings(max_examples=150)
@given(st.data())
def test_any_merges_give_the_same_ids_or_have_no_fast_path(data):
    tokens, merges = ["a", "b"], []
    for _ in range(data.draw(st.integers(1, 9))):
        merges.append((data.draw(st.sampled_from(tokens)), data.draw(st.sampled_from(tokens))))
        tokens.append("".join(merges[-1]))
    order = data.draw(st.just(tokens[2:]) | st.permutations(tokens[2:]))
    backend = bpe(merges, order, ignore_merges=data.draw(st.booleans()))
    spec = json.loads(backend.to_str())
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(fast_path, "_disputed_characters", lambda splits_digits: [])
        plan = fast_path.make_plan(spec)

    if plan:
        text = "\n".join([*tokens, *data.draw(st.lists(st.text("ab", max_size=12), max_size=20))])
        assert fast_path.FastEncoder(spec, plan).encode(text).tolist() == backend.encode(text).ids


def test_merges_out_of_rank_order_have_no_fast_path(tmp_path, without_sweep):
    tokenizer = saved_backend(bpe([("b", "c"), ("a", "b")], extra=["ab"]), tmp_path)

    assert not has_fast_path(tokenizer)
    assert encode(tokenizer, "abc") == [[ord("a"), 257, 258]]


def test_a_token_that_merging_never_reaches_is_not_used(tmp_path, without_sweep):
    tokenizer = saved_backend(bpe([("a", "b"), ("b", "c"), ("a", "bc")]), tmp_path)

    assert has_fast_path(tokenizer)
    assert encode(tokenizer, "abc") == [[256, ord("c"), 259]]


def test_added_tokens_and_normalizing_are_honoured(tmp_path, without_sweep):
    backend = bpe([("a", "b")])
    backend.normalizer = normalizers.NFC()
    backend.add_tokens(["b c"])
    tokenizer = saved_backend(backend, tmp_path)

    assert has_fast_path(tokenizer)
    assert encode(tokenizer, "ab", "ab c", "e\u0301") == [[256, 257], [97, 258, 257], [*"é".encode(), 257]]


def test_tiktokens_own_special_token_is_plain_text(tmp_path, without_sweep):
    tokenizer = saved_backend(bpe([]), tmp_path)

    assert encode(tokenizer, "é<|unused|>é") == [[*"é<|unused|>é".encode(), 256]]


@pytest.mark.parametrize("name", ["gpt2", "HuggingFaceTB/SmolLM2-135M-Instruct"])
def test_real_vocabularies_agree_on_real_text(name, tmp_path):
    with gzip.open(shared("data/text/multilingual.jsonl.gz")) as lines:
        texts = [json.loads(line)["text"] for line in lines][::40]
    texts += [*TEXTS, "".join(map(chr, range(300)))]  # SmolLM2 has no token for some bytes
    tokenizer = from_hub(name)
    tokenizer.save(tmp_path)

    assert has_fast_path(tokenizer)
    assert [ids[:-1] for ids in encode(tokenizer, *texts)] == list(map(reference(tmp_path), texts))
