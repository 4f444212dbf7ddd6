import pyarrow as pa
from hypothesis import given
from hypothesis import strategies as st

from pipeline.kernel_checks.reading import strings
from pipeline.kernels.line_kinds import without_kinds
from pipeline.kernels.text import code_points, whole_rows


@given(st.lists(st.none() | st.text(), min_size=1))
def test_decodes_any_slice_of_any_column(texts):
    text = code_points(pa.array(texts, pa.string()).slice(1))
    assert strings(text, whole_rows(text)) == [[value or ""] for value in texts[1:]]


def test_lines_without_a_kind_are_prose():
    left, _ = without_kinds(pa.array(["a\nb\nc", "d"]), pa.array(["c", None]), "c")
    assert left.to_pylist() == ["b\nc", "d"]
