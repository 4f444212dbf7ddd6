import base64
import functools
import gzip
import json

import orjson
import pytest
import tokenizers
from hypothesis import given
from hypothesis import strategies as st
from tokenizers import Regex, pre_tokenizers

from core.errors import UsageError
from tests.support import shared
from tests.tokenizer.test_fast_path import SPLITTERS, bpe
from tests.tokenizer.vocabularies import (
    TEXTS,
    encode,
    from_hub,
    has_fast_path,
    reference,
    saved_backend,
    trained,
)
from tokenizer import byte_level
from tokenizer.compression import measure
from tokenizer.vocabulary import Tokenizer

# Each of the 22 scheduled languages by its own name, then words with rarer marks and the joiners.
SCHEDULED = [
    "অসমীয়া", "বাংলা", "बड़ो", "डोगरी", "ગુજરાતી", "हिन्दी", "ಕನ್ನಡ", "کٲشُر", "कोंकणी", "मैथिली", "മലയാളം",
    "ꯃꯤꯇꯩꯂꯣꯟ", "मराठी", "नेपाली", "ଓଡ଼ିଆ", "ਪੰਜਾਬੀ", "संस्कृतम्", "ᱥᱟᱱᱛᱟᱲᱤ", "سِنڌِي", "தமிழ்", "తెలుగు", "اُردُو",
]  # fmt: skip
WORDS = [*SCHEDULED, "कॉशुर", "ᱯᱟᱹᱨᱥᱤ", "क्\u200dष", "അവന്\u200d", "ಡಾಟ್\u200cಕಾಮ್", "خوش\u200cخط", "𑒞𑒱𑒩𑒯𑒳𑒞𑒰"]
SPACED = [f" {word}" for word in WORDS]
INDIAN_SCRIPTS = ("Beng", "Deva", "Gujr", "Guru", "Knda", "Mlym", "Olck", "Orya", "Taml", "Telu")
INDIAN = (*INDIAN_SCRIPTS, "kas_Arab", "snd_Arab", "urd_Arab")
ENGLISH = "The miller’s “new” wheel — it doesn't turn… 1234567 sacks.\n\n\tThen   rest."


@functools.cache
def grown():
    return trained().extended(SPACED * 2, 2000)


@functools.cache
def sentences(split):
    with gzip.open(shared("data/text/multilingual.jsonl.gz")) as lines:
        rows = [json.loads(line) for line in lines]
    wanted = [row for row in rows if row["split"] == split and row["lang"].endswith((*INDIAN, "eng_Latn"))]
    return [(row["lang"], row["text"]) for row in wanted]


@functools.cache
def grown_gpt2():
    """From a part of the train split. benchmarks/tokenizers_by_language.py uses all of it."""
    return from_hub("gpt2").extended([text for _, text in sentences("train")[::4]], 5000)


def test_a_trained_vocabulary_can_learn_each_scheduled_languages_words_whole():
    tokenizer = Tokenizer.train(SPACED * 2, 2000)

    assert len(SCHEDULED) == 22
    assert [len(ids) - 1 for ids in encode(tokenizer, *SPACED)] == [1] * len(WORDS)


@pytest.mark.parametrize("index", [0, 1, 3, 4], ids=["gpt2", "single digits", "cl100k", "llama3"])
def test_so_can_an_extension_of_a_base_that_cuts_at_marks(index, tmp_path):
    base = saved_backend(bpe([("t", "h"), ("th", "e")], splitter=SPLITTERS[index]), tmp_path)
    extended = base.extended(SPACED * 2, 2000)

    assert len(SPLITTERS[index].pre_tokenize_str(" हिन्दी")) > 1
    assert [len(ids) - 1 for ids in encode(extended, *SPACED)] == [1] * len(WORDS)
    plain = ENGLISH.encode("ascii", "ignore").decode()  # this base's curly quotes share bytes with a joiner
    assert encode(extended, plain) == encode(base, plain)
    assert has_fast_path(extended)


def test_the_commonest_pair_of_the_bases_tokens_comes_first(tmp_path):
    """By hand: the base has é as 256 and </s> as 257. (é, b) is seen 5 times, and then (a, éb) 3 times."""
    base = saved_backend(bpe([tuple(byte_level.token_text("é".encode()))]), tmp_path)

    extended = base.extended(["aéb"] * 3 + ["éb"] * 2 + ["éc"] * 2 + ["xy"] * 9, 2)

    assert extended.vocab_size == 260
    assert encode(extended, "éb", "aéb", "éc", "xy") == [
        [258, 257],
        [259, 257],
        [256, 99, 257],
        [*b"xy", 257],
    ]


def test_ascii_is_learned_only_when_asked():
    swahili = [" habari", " ’ habari"] * 2

    assert len(encode(trained().extended(swahili, 20, ascii_too=True), " habari")[0]) == 2
    with pytest.raises(UsageError, match="--ascii"):
        trained().extended(swahili, 20)


def test_a_converted_tiktoken_file_keeps_its_reserved_ids(tmp_path):
    """As for cl100k_base: they stand outside the model, where `tokenizers` would number them afresh."""
    tokens = [*(bytes([byte]) for byte in range(256)), b"th", b"the", b"\xe0\xa4", b" \xe0\xa4"]
    ranks = tmp_path / "ranks"
    ranks.write_bytes(b"".join(b"%b %d\n" % (base64.b64encode(t), n) for n, t in enumerate(tokens)))
    backend = byte_level.from_tiktoken_file(ranks, byte_level.CL100K_PATTERN)
    extended = saved_backend(backend, tmp_path).extended(SPACED * 2, 100)
    extended.save(tmp_path / "new")
    loaded = tokenizers.Tokenizer.from_file(str(tmp_path / "new/tokenizer.json"))

    assert backend.get_vocab().items() <= loaded.get_vocab().items()
    assert (loaded.token_to_id(byte_level.END_OF_TEXT), loaded.get_vocab_size()) == (261, 260 + 32 + 100)
    texts = [*TEXTS, *SPACED, "<|pad|>"]
    assert has_fast_path(extended)
    assert [ids[:-1] for ids in encode(extended, *texts)] == list(map(reference(tmp_path / "new"), texts))


def test_shards_of_every_ancestor_stay_valid(tmp_path):
    again = grown().extended([" Ελλάδα"] * 2, 10)
    again.save(tmp_path)
    (tmp_path / "crawlmill.json").unlink()
    loaded = Tokenizer.load(tmp_path).for_chat()

    assert all(loaded.reads_shards_of(older.fingerprint) for older in (trained(), grown(), again))
    assert [loaded.decode(ids[:-1]) for ids in encode(trained(), *TEXTS)] == TEXTS
    assert not trained().reads_shards_of(grown().fingerprint)

    spec = orjson.loads((tmp_path / "tokenizer.json").read_bytes())
    vocab = spec["model"]["vocab"]
    vocab["a"], vocab["b"] = vocab["b"], vocab["a"]
    (tmp_path / "tokenizer.json").write_bytes(orjson.dumps(spec))
    assert not Tokenizer.load(tmp_path).reads_shards_of(trained().fingerprint)


@pytest.mark.parametrize(
    ("splitter", "message"),
    [
        (pre_tokenizers.Metaspace(), "not a plain byte-level BPE"),
        (pre_tokenizers.ByteLevel(add_prefix_space=True), "not a plain byte-level BPE"),
        (
            pre_tokenizers.Sequence(
                [
                    pre_tokenizers.Split(Regex(r"\p{L}{1,9}"), "isolated"),
                    pre_tokenizers.ByteLevel(False, use_regex=False),
                ]
            ),
            "cuts words at combining marks",
        ),
    ],
)
def test_a_base_of_another_kind_is_refused(splitter, message, tmp_path):
    with pytest.raises(UsageError, match=message):
        saved_backend(bpe([], splitter=splitter), tmp_path).extended(SPACED * 2, 10)


def test_extending_gpt2_halves_held_out_indian_text_and_leaves_english():
    found = measure({"old": from_hub("gpt2"), "new": grown_gpt2()}, sentences("test")[::4])
    old, new = found["old"].languages, found["new"].languages

    assert new.pop("eng_Latn").tokens < 1.01 * old["eng_Latn"].tokens
    assert len(new) == 20  # Kashmiri is there in two scripts
    assert [language for language in new if new[language].tokens > old[language].tokens / 2] == []
    assert found["new"].total.inexact_texts == 0


def test_transformers_loads_the_extension_with_the_same_ids(tmp_path):
    from transformers import AutoTokenizer

    grown_gpt2().save(tmp_path)
    theirs = AutoTokenizer.from_pretrained(tmp_path)
    texts = [*TEXTS, *WORDS, *(text for _, text in sentences("test")[::40])]

    assert has_fast_path(grown_gpt2())
    assert encode(grown_gpt2(), *texts) == [[*theirs.encode(text), 50256] for text in texts]
    assert (len(theirs), theirs.eos_token_id) == (50257 + 5000, 50256)
    assert from_hub("gpt2")._backend.get_vocab().items() <= theirs.get_vocab().items()


@given(
    st.lists(st.text(st.characters(codec="utf-8")) | st.sampled_from([*WORDS, "<|endoftext|>"])).map("".join)
)
def test_any_text_decodes_exactly(text):
    for tokenizer in (grown(), grown_gpt2()):
        assert tokenizer.decode(encode(tokenizer, text)[0][:-1]) == text


@given(st.lists(st.text(st.characters(codec="ascii")) | st.sampled_from(ENGLISH.split(" "))).map(" ".join))
def test_english_keeps_its_ids(text):
    assert encode(grown_gpt2(), text) == encode(from_hub("gpt2"), text)
