import pyarrow as pa

from pipeline.kernels.repeats import duplicates
from pipeline.kernels.text import code_points, split_lines


def test_many_similar_lines_are_not_taken_for_duplicates():
    text = code_points(pa.array(["\n".join(f"line {number}" for number in range(200_000))]))
    assert not duplicates(text, split_lines(text)).any()
