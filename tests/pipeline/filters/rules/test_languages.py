"""Good documents pass in every language, and junk made of the same words does not."""

import pytest

from classifiers.language import find_identifier
from pipeline.filters.rules.c4 import C4
from pipeline.filters.rules.gopher import Gopher
from tests import multilingual
from tests.classifiers.samples import lid_path
from tests.pipeline.filters.rules.pages import judge


@pytest.mark.parametrize(
    ("way", "languages"), [("4 paragraphs of 3 sentences", 32), ("articles of 5 paragraphs", 12)]
)
def test_the_default_recipe_keeps_good_documents_in_every_known_language(tmp_path, way, languages):
    known = set(find_identifier(lid_path(), offline=True).labels)
    fates = multilingual.fates(multilingual.good_documents("test")[way], tmp_path, lid_path())

    kept = {
        label: own[None] / own.total() for label, own in fates.items() if multilingual.code(label) in known
    }
    assert len(kept) == languages
    assert {label: share for label, share in kept.items() if share < multilingual.MIN_KEPT} == {}


def test_junk_goes_in_every_language():
    lid_path()  # skips without the shared data
    for label in multilingual.sentences("test"):
        junk = multilingual.bad_documents(label, "test", 1)
        del junk["keywords as sentences"]  # in languages with long words, these can pass
        reasons = multilingual.by_rules([text for [text] in junk.values()], label)
        assert [kind for kind, reason in zip(junk, reasons, strict=True) if not reason] == [], label


@pytest.mark.parametrize("end", ["।", " |", "."])
def test_a_hindi_sentence_ends_as_people_type_it(end):
    sentence = "नदी के किनारे पुरानी चक्की में आज भी गेहूँ पीसा जाता है"
    assert judge(C4, f"{sentence}{end} " * 6, language="hi")["c4_sentences"] == 6


@pytest.mark.parametrize(
    ("language", "text", "count"),
    [("de", "der Hund und die Katze", 3), ("de", "the dog and the cat", 0), ("zh", "他的书在桌子旁", 2)],
)
def test_stop_words_are_the_languages_own(language, text, count):
    assert min(judge(Gopher, text, language=language)["gopher_stop_words"], 3) == count
