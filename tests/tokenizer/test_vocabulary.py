import base64
import hashlib
import json
import pickle

import pyarrow as pa
import pytest
import tiktoken
import tokenizers
from tiktoken_ext import openai_public
from tokenizers import models, pre_tokenizers

from core.errors import UsageError
from tests.tokenizer.vocabularies import (
    TEXTS,
    encode,
    from_hub,
    has_fast_path,
    reference,
    saved_backend,
    trained,
)
from tokenizer import byte_level, fast_path, vocabulary
from tokenizer.vocabulary import Tokenizer

SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"


@pytest.fixture(params=["trained", "gpt2", SMOL, "google-t5/t5-small", "google-bert/bert-base-uncased"])
def tokenizer(request):
    if request.param == "trained":
        return trained()
    return from_hub(request.param, "[SEP]" if "bert" in request.param else None)


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def words(vocab, special=()):
    backend = tokenizers.Tokenizer(models.WordLevel(vocab, unk_token="?"))
    backend.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    backend.add_special_tokens(list(special))
    return backend


def test_gpt2_gives_its_known_ids():
    """The ids of "hello world" and of the spelled-out marker are those in tiktoken's documentation."""
    gpt2 = from_hub("gpt2")

    assert encode(gpt2, "hello world", "<|endoftext|>", None) == [
        [31373, 995, 50256],
        [27, 91, 437, 1659, 5239, 91, 29, 50256],
        [50256],
    ]
    assert (gpt2.vocab_size, has_fast_path(gpt2)) == (50257, True)


def test_transformers_reads_a_saved_folder_alike(tokenizer, tmp_path):
    from transformers import AutoTokenizer

    tokenizer.save(tmp_path)
    theirs = AutoTokenizer.from_pretrained(tmp_path)

    expected = [[*theirs.encode(text, add_special_tokens=False), theirs.eos_token_id] for text in TEXTS]
    assert encode(tokenizer, *TEXTS) == expected
    assert len(theirs) == tokenizer.vocab_size


def test_saving_and_loading_change_nothing(tokenizer, tmp_path):
    tokenizer.save(tmp_path / "first")
    loaded = Tokenizer.load(tmp_path / "first", offline=True)
    loaded.save(tmp_path / "second")
    assert contents(tmp_path / "first") == contents(tmp_path / "second")

    (tmp_path / "second" / "crawlmill.json").unlink()
    assert Tokenizer.load(tmp_path / "second").fingerprint == loaded.fingerprint == tokenizer.fingerprint


def test_control_tokens_in_a_text_stay_text(tokenizer, tmp_path):
    tokenizer.save(tmp_path)
    added = json.loads((tmp_path / "tokenizer.json").read_bytes())["added_tokens"]
    controls = {t["content"]: t["id"] for t in added if t["content"] not in ("<unk>", "[UNK]")}
    text = " ".join(controls) + "".join(controls)
    worker = Tokenizer.load(tmp_path)

    [ids] = encode(worker, text)

    assert [id_ for id_ in ids if id_ in controls.values()] == [ids[-1]] == [tokenizer.end_of_text_id]
    assert len(ids) > 2 * len(controls)
    assert encode(pickle.loads(pickle.dumps(worker)), text) == [ids]


def test_a_chat_template_is_carried_along(tmp_path):
    from transformers import AutoTokenizer

    from_hub(SMOL).save(tmp_path)

    chat = [{"role": "user", "content": "Hi"}]
    rendered = AutoTokenizer.from_pretrained(tmp_path).apply_chat_template(chat, tokenize=False)
    assert rendered.endswith("<|im_start|>user\nHi<|im_end|>\n")


def test_a_worker_repeats_no_check_unless_the_folder_was_edited(tmp_path, monkeypatch):
    trained().save(tmp_path)
    with monkeypatch.context() as patch:
        patch.delattr(fast_path, "make_plan")
        assert has_fast_path(Tokenizer.load(tmp_path))

    spec = json.loads((tmp_path / "tokenizer.json").read_bytes())
    (tmp_path / "tokenizer.json").write_text(json.dumps(spec | {"normalizer": {"type": "Lowercase"}}))
    edited = Tokenizer.load(tmp_path)

    assert edited.fingerprint != trained().fingerprint
    assert encode(edited, "WHEEL") == encode(trained(), "wheel")


def test_files_saved_by_a_windows_editor_read_the_same(tmp_path):
    trained().save(tmp_path)
    for path in tmp_path.iterdir():
        path.write_text(json.dumps(json.loads(path.read_bytes()), indent=4), "utf-8-sig", newline="\r\n")

    assert Tokenizer.load(tmp_path / "tokenizer.json").fingerprint == trained().fingerprint


def test_ids_past_16_bits_are_exact_and_the_file_cannot_truncate_or_pad(tmp_path):
    backend = words({"?": 0, **{f"w{n}": n for n in range(1, 65_536)}}, ["</s>"])
    backend.add_tokens(["mill"])
    backend.enable_truncation(2)
    backend.enable_padding(length=9)
    tokenizer = saved_backend(backend, tmp_path)

    encoded = tokenizer.encode_documents(pa.array(["unused", "w7 mill w65535"]).slice(1))

    assert encoded.to_pylist() == [[7, 65_537, 65_535, 65_536]]
    assert tokenizer.vocab_size == 65_538
    assert (
        encoded.type
        == tokenizer.encode_documents(pa.array([], pa.string())).type
        == pa.large_list(pa.uint32())
    )


def test_the_end_of_text_token_can_be_named(tmp_path):
    backend = words({"?": 0, "a": 1}, ["[SEP]", "[END]"])
    with pytest.raises(UsageError, match=r"\[SEP\].*--set tokenize\.end_of_text="):
        saved_backend(backend, tmp_path)
    with pytest.raises(UsageError, match="unknown end-of-text token"):
        saved_backend(backend, tmp_path, end_of_text="[EDN]")
    with pytest.raises(UsageError, match="cannot end documents"):
        saved_backend(backend, tmp_path, end_of_text="a")

    first, second = (saved_backend(backend, tmp_path, end_of_text=end) for end in ("[SEP]", "[END]"))

    assert (encode(first, "a"), encode(second, "a")) == ([[1, 2]], [[1, 3]])
    assert first.fingerprint != second.fingerprint
    assert encode(saved_backend(words({"?": 0, "a": 1}), tmp_path, end_of_text="<new>"), "a") == [[1, 2]]


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("./absent", "no tokenizer at"),
        ("absent/tokenizer.json", "no tokenizer at"),
        ("", "no tokenizer at"),
        ("empty", "holds no tokenizer.json"),
        ("notes.json", "not a Hugging Face tokenizer.json"),
        ("owner/model", "--offline fetches nothing"),
        ("cl100k_base", "--offline fetches nothing"),
    ],
)
def test_a_wrong_name_is_explained(name, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("CRAWLMILL_MODELS", str(tmp_path))
    (tmp_path / "empty").mkdir()
    (tmp_path / "notes.json").write_text("{}")

    with pytest.raises(UsageError, match=message):
        Tokenizer.load(name, offline=True)


@pytest.mark.parametrize(
    "text",
    ["😀 " * 100 + "word", "^" * 10**6, "a" * 10**5, " " * 10**6 + "a"],
    ids=lambda text: repr(text[0]),
)
def test_long_runs_encode_whole(text):
    [ids] = encode(trained(), text)

    assert trained().decode(ids[:-1]) == text


def test_training_is_repeatable_and_learns_whole_words_with_their_marks():
    again = Tokenizer.train(iter(TEXTS * 3), 500)

    assert again.fingerprint == trained().fingerprint
    assert [again.decode([id_]) for id_ in encode(again, "हिन्दी भाषा")[0]] == [
        "हिन्दी",
        " भाषा",
        "<|end_of_text|>",
    ]
    assert Tokenizer.train(TEXTS * 3, 300).vocab_size == 300


@pytest.mark.parametrize("texts", [[], ["ab" * 500_000]], ids=["no text", "a huge word"])
def test_training_copes_with(texts):
    tokenizer = Tokenizer.train(texts, 1000)

    assert [tokenizer.decode(ids[:-1]) for ids in encode(tokenizer, *TEXTS)] == TEXTS
    assert 256 + 32 <= tokenizer.vocab_size < 320


def test_a_vocabulary_too_small_for_the_bytes_is_refused():
    with pytest.raises(UsageError, match="needs 288"):
        Tokenizer.train(TEXTS, 287)


def test_a_tiktoken_file_converts_to_the_same_ids(tmp_path, monkeypatch):
    """GPT-2's tokens stand in for cl100k_base's, under the pattern and checksum in tiktoken's source."""
    from_hub("gpt2").save(tmp_path / "gpt2")
    vocab = json.loads((tmp_path / "gpt2/tokenizer.json").read_bytes())["model"]["vocab"]
    ranks = {byte_level.token_bytes(token): id_ for token, id_ in vocab.items() if id_ < 50256}
    ranks |= {b"\n ": 50256, b"  ": 50257, b".\n": 50258, b"(g": 50259}  # only this pattern can reach them
    asked = {}
    monkeypatch.setattr(
        openai_public,
        "load_tiktoken_bpe",
        lambda url, expected_hash: asked.update({url: expected_hash}) or ranks,
    )
    theirs = tiktoken.Encoding(**openai_public.cl100k_base())
    assert asked == {vocabulary.CL100K_URL: vocabulary.CL100K_SHA256}

    lines = b"".join(b"%s %d\n" % (base64.b64encode(token), rank) for token, rank in ranks.items())
    (tmp_path / "cl100k_base.tiktoken").write_bytes(lines)
    monkeypatch.setenv("CRAWLMILL_MODELS", str(tmp_path))
    monkeypatch.setattr(vocabulary, "CL100K_SHA256", hashlib.sha256(lines).hexdigest())
    ours = Tokenizer.load("cl100k_base", offline=True)
    ours.save(tmp_path / "ours")

    expected = [theirs.encode_ordinary(text) for text in TEXTS]
    assert [ids[:-1] for ids in encode(ours, *TEXTS)] == expected
    assert list(map(reference(tmp_path / "ours"), TEXTS)) == expected
    assert (has_fast_path(ours), ours.end_of_text_id, ours.vocab_size) == (
        True,
        len(ranks) + 1,
        len(ranks) + 32,
    )
