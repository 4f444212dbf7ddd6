"""Two rounds under a real Prefect, killed on the way."""

import json

import pytest
import torch
from upath import UPath

from crawlmill.cli import main
from dashboard.catalog import _runs_under
from tests.commands import CRAWLMILL, Command, eventually, parts_of_flows
from tests.runs import write_jsonl
from tests.training import runs
from tests.training.rl import echo

PRESET = """
reward: {lr: 3e-3, steps: 30, batch_size: 8}
sample: {answers: 6, answer_tokens: 3, sequence_length: 64}
sft: {lr: 2e-3, steps: 15, batch_size: 16}
dpo: {lr: 1e-3, steps: 8, batch_size: 8}
"""


@pytest.fixture
def call(tmp_path):
    (tmp_path / "preset.yaml").write_text(PRESET)
    files = {
        "--model": echo.chat_model(),
        "--pairs": echo.write_rankings(tmp_path / "rankings.jsonl"),
        "--prompts": echo.write_prompts(tmp_path / "prompts.jsonl"),
        "--chats": write_jsonl(tmp_path / "chats.jsonl", [{"prompt": "zzz 1", "completion": "1"}]),
        "--preset": tmp_path / "preset.yaml",
        "--out": tmp_path / "out",
    }
    return ["rounds", *(str(part) for pair in files.items() for part in pair), "--rounds", "2"]


def test_two_rounds_resume_after_a_kill_and_raise_the_held_out_reward(prefect, call, tmp_path):
    out, services = tmp_path / "out", {"PREFECT_API_URL": prefect.address(), "OMP_NUM_THREADS": "1"}
    killed = Command([CRAWLMILL, *call], tmp_path, services)
    eventually(lambda: (out / "round-1/dpo-1/events.jsonl").exists() or killed.process.poll() is not None)
    killed.process.kill()
    killed.finish(-9)
    eventually(lambda: not killed.processes())

    resumed = Command([CRAWLMILL, *call], tmp_path, services).finish()

    steps = [
        f"round {n}: {step}"
        for n in (1, 2)
        for step in ("reward", "sample", "sft", "dpo-1", "dpo-2", "average")
    ]
    assert [": ".join(line.split(": ")[:2]) for line in resumed.out.splitlines()[:-1]] == steps
    assert resumed.err.count("is up to date") >= 3 and len(runs.events(out / "round-1/sft", "started")) == 1
    done = {
        run["name"].rpartition("-")[0]
        for run in parts_of_flows(prefect, out, "task_runs")
        if run["state_type"] == "COMPLETED"
    }
    assert done == set(steps)

    kinds = [type(run).__name__ for run in _runs_under(UPath(out), "out", 3)]
    assert kinds == ["TrainingRun"] * 8  # and no sampling is taken for a damaged curation

    one, other = (runs.weights(out / f"round-2/dpo-{n}") for n in (1, 2))
    assert not torch.equal(one["model.norm.weight"], other["model.norm.weight"])
    torch.testing.assert_close(runs.weights(out), {name: (one[name] + other[name]) / 2 for name in one})
    stages = json.loads((out / "model/training.json").read_text())["stages"]
    assert [stage["stage"] for stage in stages] == ["sft", *["sft", "dpo", "dpo", "average"] * 2]
    assert stages[1]["data"][0]["rows"] == 1 + (out / "round-1/sample/chats.jsonl").read_text().count("\n")
    models = (echo.chat_model(), out / "round-1", out)
    start, first, second = map(echo.chance_of_being_right, models)
    assert start + 0.1 < first < second


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--set", "lr=1"], "Write it as sft.lr"),
        (["--set", "dpo.bta=1"], "Did you mean 'beta'"),
        (["--set", "sample.rewards.rubric=Be kind."], "needs a judge"),
        (["--chats", "none.jsonl"], "none.jsonl"),
        (["--set", "dpo.sequence_length=4"], "no pair fits"),
        (["--set", "dpo.tensor_ranks=3"], "tensor_ranks"),
        (["--out", __file__], "is a file"),
        (["--rounds", "0"], "--rounds"),
    ],
)
def test_a_late_steps_mistake_is_refused_before_the_first(call, tmp_path, capsys, flags, cause):
    assert main([*call, *flags]) == 2
    assert cause in capsys.readouterr().err and not (tmp_path / "out").exists()
