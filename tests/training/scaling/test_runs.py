import contextlib
import math

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from core.errors import UsageError
from tests.training.scaling.laws import rows_of
from training.scaling.runs import MAX_RUNS, parse_number, read_runs

HEADER = "parameters,tokens,loss\n"


def read(tmp_path, content):
    (tmp_path / "runs.csv").write_bytes(content if isinstance(content, bytes) else content.encode())
    return list(rows_of(read_runs(tmp_path / "runs.csv")))


@pytest.mark.parametrize(
    "text",
    [
        HEADER + "124000000,2500000000,3.125",
        "\ufeffMy runs\r\n\r\n Loss , Parameters,name,TOKENS,\r\n3.125, 1.24e8,a,2.5E+09,\r\n,,,\r\n",
        "parameters;tokens;loss\n124.000.000;2,5E+09;3,125\n",
        "params\ttokens\tloss\r124M\t2.5B\t3.125\r",
        HEADER + '"124,000,000","2 500 000 000","3,125"\n',
        "Model Size,Training FLOP,loss\n124e6,1.86e18,3.125\n",
        f"name,{HEADER}Größe,124e6,2.5e9,3.125".encode("cp1252"),
        "parameters,flops,tokens,loss\n124e6,1,2.5e9,3.125\n",
    ],
)
def test_a_file_as_people_save_it(tmp_path, text):
    assert read(tmp_path, text) == [(124e6, 2.5e9, 3.125)]


@pytest.mark.parametrize("loss", ["", "NaN", "inf", "diverged"])
def test_a_run_without_a_loss_is_kept_as_diverged(tmp_path, loss):
    assert math.isnan(read(tmp_path, f"{HEADER}5,7,{loss}\n")[0][2])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "no run"),
        ("parameters,steps,loss\n1,2,3\n", "no header"),
        ("parameters,tokens,loss,Loss\n1,2,3,4\n", "two columns for loss"),
        (HEADER + "1,2,3\n\n1,2,-3\n", "line 4: '-3' is not a number above 0"),
        (HEADER + "0,2,3\n", "line 2: '0' is not"),
        (HEADER + "1e999,2,3\n", "line 2: '1e999' is not"),
        (HEADER + "0.1,2,3\n", "less than one parameter"),
        (HEADER + "124.000,2,3\n", "decimal point or a thousands separator"),
        (HEADER + "124,000,2,3\n", "line 2: it has 4 cells, not 3"),
        (HEADER + "1,2\n", "line 2: it has 2 cells"),
        ('parameters,tokens,loss,note\n1,2,3,"open\n4,5,6,lost\n', "Close every quote"),
        ("name," + HEADER + "a,1,2,3\nTotal,1,2,3\n", "line 3: it sums up"),
        ("params," + HEADER + "1,1,2,3\n", "two columns for parameters"),
        pytest.param(HEADER + "1,2,3\n" * (MAX_RUNS + 1), "over 10,000 rows", id="long"),
    ],
)
def test_a_bad_file_is_refused_by_name(tmp_path, content, message):
    with pytest.raises(UsageError, match=message):
        read(tmp_path, content)


@given(st.integers(1, 10**15))
def test_grouped_digits_keep_their_value(count):
    assert parse_number(f"{count:,}") == parse_number(f"{count:_}") == parse_number(str(count)) == count


@settings(max_examples=200)
@given(st.text("0123456789.,e+-kmb ", max_size=12))
def test_a_number_is_positive_and_finite_or_refused(text):
    with contextlib.suppress(ValueError):
        assert 0 < parse_number(text) < math.inf


def test_columns_that_are_not_used_may_share_a_name(tmp_path):
    (tmp_path / "runs.csv").write_text("Runtime,params,tokens,loss,_runtime\n1,1e6,1e9,3.1,1\n")
    assert list(read_runs(tmp_path / "runs.csv").loss) == [3.1]
