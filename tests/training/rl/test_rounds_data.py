import json

import pyarrow as pa
import pyarrow.parquet as pq

from training.rejection.rounds import _joined


def test_a_users_rows_join_the_sampled_ones_whatever_else_they_hold(tmp_path):
    own, sampled = tmp_path / "own.parquet", tmp_path / "sampled.jsonl"
    pq.write_table(pa.Table.from_pylist([{"prompt": "q", "completion": "a", "digest": b"\xff"}]), own)
    sampled.write_text('{"prompt": "r", "completion": "b"}\n{"cut\n')

    joined = _joined([own, sampled], tmp_path / "joined.jsonl")

    assert list(map(json.loads, joined.read_text().splitlines())) == [
        {"prompt": "q", "completion": "a", "digest": None},
        {"prompt": "r", "completion": "b"},
        None,
    ]
