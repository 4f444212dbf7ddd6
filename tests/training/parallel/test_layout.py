"""What the preflight makes of a layout."""

import re

import pytest

from core.errors import UsageError
from tests.training import runs
from tests.training.shards import write_run
from training.config.presets import load_settings
from training.launch.hardware import Hardware
from training.launch.preflight import Request, preflight

H100S = Hardware("cuda", "NVIDIA H100 80GB HBM3", 1024, 80 * 10**9)


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return write_run(tmp_path_factory.mktemp("data"), [[1] * 79] * 20)


@pytest.mark.parametrize(
    ("ranks", "changes", "message"),
    [
        (1, {"tensor_ranks": 2}, "give --ranks a multiple of 2"),
        (6, {"tensor_ranks": 2, "context_ranks": 2}, "must divide the 6 rank(s)"),
        (4, {"tensor_ranks": 4}, "kv_heads (2) and ffn_width (96). Choose 1 or 2"),
        (2, {"tensor_ranks": 2, "model.ffn_width": 97}, "ffn_width (97). Choose 1;"),
        (3, {"context_ranks": 3}, "4 heads. For context_ranks, choose 1, 2 or 4"),
        (8, {"tensor_ranks": 2, "context_ranks": 4}, "For context_ranks, choose 1 or 2"),
        (4, {"tensor_ranks": 2, "shard_ranks": 1}, "a multiple of tensor_ranks (2)"),
    ],
)
def test_sizes_that_do_not_divide(data, tmp_path, ranks, changes, message):
    with pytest.raises(UsageError, match=re.escape(message)):
        runs.job_for(data, tmp_path / "out", ranks=ranks, **changes)


def test_a_pass_holds_its_teams_part_of_a_step(data, tmp_path):
    job = runs.job_for(data, tmp_path / "out", ranks=8, tensor_ranks=2, context_ranks=2, batch_tokens=192)
    assert job.settings.micro_batch_tokens == 192 // 2
    assert any(line.startswith("2 team(s) of 2 tensor x 2 context ranks") for line in job.summary)


@pytest.mark.parametrize(
    ("preset", "length", "ranks", "tensor", "context"),
    [
        ("70b", 8192, 32, 8, 1),
        ("70b", 131072, 64, 8, 2),
        ("405b", 8192, 512, 8, 1),
        ("405b", 131072, 512, 8, 16),
    ],
)
def test_the_manuals_layouts_fit_where_sharding_alone_does_not(
    data, tmp_path, preset, length, ranks, tensor, context
):
    def job(**layout):
        settings = load_settings(
            "pretrain", preset, {"sequence_length": length, "phases": [], "steps": 20} | layout
        )
        return preflight(
            Request("pretrain", settings, str(data), str(tmp_path), ranks=ranks, yes=True), H100S
        )

    assert job(tensor_ranks=tensor, context_ranks=context).settings.micro_batch_tokens >= length
    with pytest.raises(UsageError, match="tensor_ranks"):
        job()
