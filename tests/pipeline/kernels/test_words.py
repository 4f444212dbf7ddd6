import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pipeline.kernel_checks.case import Case, Row
from pipeline.kernel_checks.plain.words import plain_words
from pipeline.kernel_checks.reading import strings
from pipeline.kernels.words import split_words

# The expected words are those of spaCy 3's blank English tokenizer.
SPACY = [
    ('"Hello," she said (twice).', '" Hello , " she said ( twice ) .'),
    ("It's John’s, isn't it? We're sure.", "It 's John ’s , is n't it ? We 're sure ."),
    (
        "well-known either/or key:value one,two end.Next",
        "well - known either / or key : value one , two end . Next",
    ),
    ("10-20 10,000 3.14 1/2 12:30 COVID-19 -5 +5", "10 - 20 10,000 3.14 1/2 12:30 COVID-19 -5 +5"),
    ("wait... what -- now--then", "wait ... what -- now -- then"),
    ("Mr. J. Smith of the U.S. joined NASA. e.g. Inc.", "Mr. J. Smith of the U.S. joined NASA . e.g. Inc."),
    ("$5 5€ 50% 10km 9am #tag 18+", "$ 5 5 € 50 % 10 km 9 am # tag 18 +"),
    ("(https://my-site.example/a-b?c=d),", "( https://my-site.example/a-b?c=d ) ,"),
    ("a-b@my-site.example.", "a-b@my-site.example ."),
    ("great😀day ©2020 அரசு.", "great 😀 day © 2020 அரசு ."),
]


def words_of(text, by_script=False):
    points = Case((Row(text),)).points
    return strings(points, split_words(points, np.array([by_script]))[0])[0]


@pytest.mark.parametrize(("text", "expected"), SPACY)
def test_splits_as_spacy_does(text, expected):
    assert words_of(text) == plain_words(text) == expected.split()


@given(st.text(), st.booleans())
def test_words_hold_all_but_the_spaces(text, by_script):
    assert "".join(words_of(text, by_script)) == "".join(text.split())


def test_a_nul_is_no_part_of_an_abbreviation_or_a_unit():
    assert words_of("\0Mr. 5\0km") == ["\0Mr", ".", "5\0km"]


def test_by_script_each_unspaced_character_is_a_word_with_its_vowel_signs():
    assert words_of("我用Python。好 ที่นี่ 한국어 है।वह", by_script=True) == (
        ["我", "用", "Python", "。", "好", "ที่", "นี่", "한국어", "है", "।", "वह"]
    )
    assert words_of("我用Python。好") == ["我用Python。好"]
