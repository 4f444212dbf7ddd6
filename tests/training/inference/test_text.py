import unicodedata

import pytest
import tokenizers
from hypothesis import given
from hypothesis import strategies as st

from tests.training.shards import byte_tokenizer
from tokenizer.vocabulary import Tokenizer
from training.inference.text import PlainText, decode_stream, for_terminal


@pytest.fixture
def words(tmp_path):
    """Like Llama 2's: a text starts with a begin token, and decoding drops its first space."""
    vocabulary = {"<s>": 0, "</s>": 1, "<unk>": 2, "▁red": 3, "▁fox": 4}
    backend = tokenizers.Tokenizer(tokenizers.models.WordLevel(vocabulary, "<unk>"))
    backend.add_special_tokens(["<s>", "</s>"])
    backend.pre_tokenizer, backend.decoder = (
        tokenizers.pre_tokenizers.Metaspace(),
        tokenizers.decoders.Metaspace(),
    )
    backend.post_processor = tokenizers.processors.TemplateProcessing("<s> $A", special_tokens=[("<s>", 0)])
    backend.save(str(tmp_path / "tokenizer.json"))
    return Tokenizer.load(tmp_path, offline=True, end_of_text="</s>")


@given(st.text(max_size=12), st.integers(0, 20))
def test_streamed_pieces_add_up_to_pythons_own_decoding_even_with_a_byte_lost(text, lost):
    ids, content = byte_tokenizer().encode_prompt(text).tolist(), bytearray(text.encode())
    del ids[lost : lost + 1], content[lost : lost + 1]

    assert "".join(decode_stream(byte_tokenizer(), ids)) == content.decode(errors="replace")


def test_each_character_is_shown_as_soon_as_it_is_whole():
    pieces = decode_stream(byte_tokenizer(), byte_tokenizer().encode_prompt("aé語"))

    assert list(filter(None, pieces)) == ["a", "é", "語"]


def test_streaming_keeps_the_spaces_between_words(words):
    assert "".join(decode_stream(words, [3, 4, 4])) == "red fox fox"
    assert "".join(decode_stream(words, [4], before=[3])) == " fox"


def test_after_a_begin_token_the_whole_text_is_scored(words, tmp_path):
    hubs, ours = PlainText.of(tmp_path, words), PlainText(words, unused_start=1)

    assert (hubs.encode("red fox").tolist(), hubs.given(hubs.encode("red fox"))) == ([0, 3, 4], (1, 0))
    assert (ours.encode("red fox").tolist(), ours.given(ours.encode("red fox"))) == ([3, 4], (1, 3))


def test_controls_are_written_out_except_line_feeds_and_tabs():
    shown = for_terminal("".join(map(chr, range(0x3000))))

    assert [character for character in shown if unicodedata.category(character) == "Cc"] == ["\t", "\n"]
    assert for_terminal("é\x1b[2J\r\x9b\u202e") == r"é\x1b[2J\r\x9b\u202e"
