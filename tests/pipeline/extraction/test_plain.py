import gzip
import json

import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pipeline.extraction.plain import guess_kinds, guess_line_kinds
from tests.support import shared


@pytest.mark.parametrize(
    ("text", "kinds"),
    [
        ("Run this:\n```sh\nmake all\n\n```\nThen wait.", "pccccp"),
        ("````\n```\ninner\n```\n````\nAfter.", "cccccp"),
        ("```\nA fence that never closes is no fence.", "pp"),
        ("Like so:\nimport os\n\ndef home():\n    return os.getcwd()\nThat is all.", "pccccp"),
        ("#include <stdio.h>\nint main() {\nputs(s);\n}\nIt prints.", "ccccp"),
        ("if (a) {\r\n  b();\r\n}\r\nDone.", "cccp"),
        ("So\n$$x^2$$\nand\n$$\na = b\n$$\nhold.", "pfpfffp"),
        ("\\[ x \\].\nText", "fp"),
        ("Sizes\n| a | b |\n|---|---|\n| 1 | 2 |\nEnd", "ptttp"),
        ("a | b\n--- | ---\n1 | 2", "ttt"),
        ("Home | About | Contact\nTerms | Privacy | Help", "pp"),
        ("Home\nimport duties\nreturn policy\nPrint\n}", "ppppp"),
        ("  An indented verse,\n  and another one;\n  if you like:", "ppp"),
        ("You need:\nflour;\nsugar;\ntwo egg(s);\nmilk;", "ppppp"),
        ("$$$\nFine dining\n$$$", "ppp"),
        ("", "p"),
    ],
)
def test_line_kinds(text, kinds):
    assert guess_kinds(text) == kinds


def share_marked(name, text_of):
    with gzip.open(shared(f"data/text/{name}.jsonl.gz"), "rt") as lines:
        texts = [text_of(json.loads(line)) for line in lines]
    kinds = "".join(guess_line_kinds(pa.array(texts)).to_pylist())
    return 1 - kinds.count("p") / len(kinds)


def test_programs_are_marked_and_prose_is_not():
    assert share_marked("humaneval", lambda row: (row["prompt"] + row["canonical_solution"]).strip()) > 0.9
    assert share_marked("xquad_wikipedia_paragraphs", lambda row: row["text"].replace(", ", ",\n")) == 0


@given(st.lists(st.text("`$|a \n語"), max_size=5))
def test_a_batch_gives_a_letter_for_each_line_of_each_text(texts):
    kinds = guess_line_kinds(pa.array(["skipped\nrow", *texts])[1:]).to_pylist()
    assert kinds == list(map(guess_kinds, texts))
    assert list(map(len, kinds)) == [text.count("\n") + 1 for text in texts]
