import pyarrow as pa

from pipeline.kernels import counts
from pipeline.kernels.text import code_points, whole_rows


def test_latin_lengths_weigh_dense_scripts():
    text = code_points(pa.array(["abc", "中文", "한국", "かな", ""]))
    assert counts.latin_lengths(text, whole_rows(text)).tolist() == [3, 6, 4, 2, 0]
