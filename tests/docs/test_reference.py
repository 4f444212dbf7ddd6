"""The generated recipe reference."""

import pytest

from docs.make_reference import PAGE, SECTIONS, reference, settings_of


def test_the_page_is_up_to_date():
    assert PAGE.read_text(encoding="utf-8") == reference(), "Run `make docs`."


def test_every_setting_has_a_description():
    assert [
        f"{name}.{one.key}" for name in SECTIONS for one in settings_of(name) if not one.description
    ] == []


@pytest.mark.parametrize(
    ("section", "key", "values", "default"),
    [
        ("minhash", "bands", "integer ≥ 1 and ≤ 512", 14),
        ("tokenize", "seed", "integer ≥ 0 and < 2^32", 0),
        ("quality", "min_score", "number ≥ 0 and ≤ 1, or `null`", 0.3),
        ("language", "keep", "list of text, or `all`", "all"),
        ("mix", "annealing.fraction", "number > 0 and ≤ 1", 0.05),
        ("read", "sources.NAME.inputs", "list of text", []),
    ],
)
def test_a_setting_is_shown_as_its_type_declares(section, key, values, default):
    [setting] = [one for one in settings_of(section) if one.key == key]

    assert (setting.values, setting.default) == (values, default)
