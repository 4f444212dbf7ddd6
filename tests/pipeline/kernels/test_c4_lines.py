import numpy as np
import pyarrow as pa

from pipeline.kernels.c4_lines import ENGLISH, LineRules, clean_lines


def test_with_no_rule_the_lines_are_those_of_splitlines():
    texts = ["a\u2028\nb", "a\x0c\nb", "a\r\nb", "a\r\r\nb", "a\x85b\n\nc"]
    rules = LineRules(0, 1000, *[False] * 5)
    cleaned = clean_lines(pa.array(texts), pa.array([""] * 5), np.full(5, ENGLISH), "", rules)
    assert [text.split("\n") for text in cleaned.text.to_pylist()] == [text.splitlines() for text in texts]
