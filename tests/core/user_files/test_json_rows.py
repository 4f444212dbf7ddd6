import contextlib
import io
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from core.user_files import json_rows as module
from core.user_files.bad_rows import BadRow
from core.user_files.json_rows import json_rows
from core.user_files.text import BadFile

VALUES = st.recursive(
    st.none() | st.booleans() | st.floats(-9, 9) | st.text('a"\\\n{}[],é😀', max_size=4),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from("ab"), inner, max_size=2),
    max_leaves=4,
)
ROWS = st.lists(st.fixed_dictionaries({"text": VALUES}), min_size=1, max_size=3)
LAYOUTS = {
    "lines": lambda rows: "\n".join(map(json.dumps, rows)),
    "joined": lambda rows: "".join("\ufeff" + json.dumps(row) for row in rows),
    "commas": lambda rows: "".join(f"{json.dumps(row)},\n" for row in rows),
    "pretty": lambda rows: "\n".join(json.dumps(row, indent=1) for row in rows),
    "array": json.dumps,
    "arrays": lambda rows: "".join(json.dumps([row], indent=0, ensure_ascii=False) for row in rows),
}


def read(text):
    return [row for _, _, row in json_rows(io.StringIO(text), 4096)]


@given(ROWS, st.sampled_from(sorted(LAYOUTS)), st.integers(1, 9))
def test_every_layout_gives_the_rows_wherever_a_block_ends(rows, layout, block):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(module, "BLOCK_CHARACTERS", block)
        assert read(LAYOUTS[layout](rows)) == rows


@given(ROWS, st.text('{}[]",:\\ a1\0', max_size=8))
def test_a_bad_line_is_counted_and_spares_its_neighbours(rows, junk):
    lines = LAYOUTS["lines"](rows)
    found = read(f"{lines}\n?{junk}\n{lines}")
    assert isinstance(found.pop(len(rows)), BadRow)
    assert found == rows * 2


@given(ROWS, st.sampled_from(["lines", "pretty", "array"]), st.data())
def test_a_cut_file_never_passes_for_a_whole_one(rows, layout, data):
    text = LAYOUTS[layout](rows)
    cut = text[: data.draw(st.integers(1, len(text) - 1))]
    with contextlib.suppress(BadFile):
        found = read(cut)
        assert isinstance(found[-1], BadRow) or LAYOUTS[layout](found) == cut.strip()


def test_what_python_writes_and_json_forbids():
    assert read('{"a": NaN, "b": "\\ud83d\tx", "c": "\\\\ud83d"}') == [
        {"a": None, "b": "\ufffd\tx", "c": "\\ud83d"}
    ]


def test_a_first_line_that_is_cut_spares_the_rest():
    assert read('{"a": [\n{"a": 1}\n')[1:] == [{"a": 1}]


def test_a_fault_in_an_array_names_its_line():
    with pytest.raises(BadFile, match="line 4: it is not valid JSON"):
        read('\n[\n{"a": 1},\n{a: 2},\n{"a": 3}]')


@pytest.mark.parametrize("start", ["[]\n", '{"a": "x,\ny"}\n', ' {"a": 0},\n'])
def test_an_odd_first_line_does_not_make_a_later_bad_one_fatal(start):
    *_, before, bad, after = read(start + ' {"a": 1}\n{bad}\n{"a": 2}\n')
    assert (before, type(bad), after) == ({"a": 1}, BadRow, {"a": 2})


@pytest.mark.parametrize(
    "text",
    ['{"data": [\n{"a": 1},\n{"a": 2}\n]}', '{"data":\n [{"a": 1}]}', '{"data": [{"a": 1},\n{"a": 2}]}\n'],
)
def test_an_object_around_rows_that_are_not_indented(text):
    assert read(text) == [json.loads(text)]
