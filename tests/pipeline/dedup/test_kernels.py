import numpy as np
import pyarrow as pa

from core.hashing import scramble
from pipeline.dedup.folding import line_folding, word_folding
from pipeline.dedup.kernels import hash_words
from pipeline.dedup.minhash import MinHash, MinHashSettings
from pipeline.kernel_checks.plain.dedup import plain_hash


def kernel_words(text, fold_numbers=False):
    data = np.frombuffer(text.encode(), np.uint8)
    return hash_words(data, word_folding(fold_numbers), fold_numbers).tolist()


def test_words_lose_their_case_accents_and_marks_and_numbers_their_value():
    text = "AB-Éñ'Ж!\tकि😀中文ी 1,09.٣ x7"
    for fold_numbers, numbers in ((False, "1 09 ٣ x7"), (True, "0 x0")):
        expected = f"ab en ж कि 中 文ी {numbers}".split()
        assert kernel_words(text, fold_numbers) == [plain_hash(map(ord, word)) for word in expected]


def test_lines_lose_their_case_in_every_script():
    letters = [letter for letter in map(chr, range(0x20000)) if not letter.isspace()]
    assert [letter for letter in letters if line_folding()[ord(letter)] != ord(letter.lower()[0])] == []


def test_vowel_marks_stay_and_accents_go():
    assert len({tuple(kernel_words(word)) for word in ("कम", "काम", "किम", "कमी")}) == 4
    assert len({tuple(kernel_words(word)) for word in ("กิน", "กัน", "กน")}) == 3
    assert kernel_words("Café, déjà!") == kernel_words("cafe deja") == kernel_words("cafe\u0301 deja\u0300")
    assert len(kernel_words("กินข้าว")) == 5  # two marks stay with their consonants


def test_a_huge_documents_signature_is_the_minimum_of_its_halves():
    """Two million words by 256 permutations would be 4 GB as one matrix."""
    stage = MinHash(MinHashSettings(bands=32))
    many = [f"w{n}" for n in range(2_000_000)]
    texts = [" ".join(many), " ".join(many[:1_000_004]), " ".join(many[1_000_000:])]
    whole, first, second = stage.signatures(pa.array(texts))
    assert whole.tolist() == np.minimum(first, second).tolist()


def test_scramble_is_splitmix64():
    """The generator's first outputs from the seed 0."""
    assert scramble(np.zeros(2, np.uint64), np.arange(2)).tolist() == [0xE220A8397B1DCDAF, 0x6E789E6AA1B965F4]
