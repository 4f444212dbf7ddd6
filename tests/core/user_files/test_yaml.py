import contextlib
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from core.errors import UsageError
from core.user_yaml import parse_override, read_yaml

PIECES = [*"[]{},:-?\n\t '\"#|>%", "a", "1", "&x ", "*x", "<<: ", "!!int ", "!!set ", "!!omap ", "2024-13-01"]


def read(folder, text):
    (folder / "a.yaml").write_text(text, "utf-8")
    return read_yaml(folder / "a.yaml", "recipe")


def test_yaml_pasted_from_a_web_page(tmp_path):
    assert read(tmp_path, "a:\n\xa0\xa0-\xa0b:\xa0c\xa0d\n") == {"a": [{"b": "c\xa0d"}]}


def test_aliases_merges_and_quoted_keys_still_work(tmp_path):
    text = "a: &x {n: 1}\nb: {<<: *x, 'US': '“', 'us': 2}\n---\n"
    assert read(tmp_path, text) == {"a": {"n": 1}, "b": {"n": 1, "US": "“", "us": 2}}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a: 1\nout: “runs/web”", "line 2: .*curly quotes"),
        ("min-words: 1\nMin_Words: 2", "line 2: .*duplicate key"),
        ("a: &x [*x]", "aliases"),
        ("a: 1\n---\nb: 2", "line 3: .*second document"),
    ],
)
def test_what_would_be_misread_is_refused(tmp_path, text, message):
    with pytest.raises(UsageError, match=message):
        read(tmp_path, text)


@given(st.lists(st.sampled_from(PIECES), max_size=8).map("".join), st.lists(st.text("a=:# é", max_size=4)))
def test_any_override_is_a_value_or_a_usage_error_and_json_is_itself(typed, words):
    with contextlib.suppress(UsageError):
        assert parse_override(f"key={typed}")[0] == "key"
    assert parse_override(f"key={json.dumps(words)}") == ("key", words)
