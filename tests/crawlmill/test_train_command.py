"""`crawlmill train` as users run it."""

import io
import json
import signal
import subprocess
import sys

import numpy as np
import psutil
import pyarrow as pa
import pytest
from scipy.stats import entropy

from crawlmill.cli import main
from tests.commands import CRAWLMILL, Command, eventually
from tests.runs import run, shards, write_jsonl
from tests.support import shared
from tests.training import runs

SMALL = ["--set", "sequence_length=32", "--set", "batch_tokens=160"]


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return runs.write_counting_run(tmp_path_factory.mktemp("data"))


def steps_done(out):
    return (out / "metrics.jsonl").read_text().count("\n") if (out / "metrics.jsonl").exists() else 0


def test_sigterm_then_kill_9_beside_a_users_own_modules(data, tmp_path):
    for name in ("training", "tokenizer", "core"):
        (tmp_path / f"{name}.py").write_text("raise SystemExit('the wrong module')\n")
    out = tmp_path / "out"
    call = [CRAWLMILL, "train", "pretrain", "--data", data, "--out", "out", "--steps", "1M", "--yes", *SMALL]

    def after_more_steps(ranks):
        before, command = steps_done(out), Command([*call, "--ranks", ranks], tmp_path)
        eventually(lambda: command.process.poll() is not None or steps_done(out) > before)
        return command

    (command := after_more_steps(2)).process.send_signal(signal.SIGTERM)
    assert "repeat the command to resume" in command.finish(130).err
    [state] = out.glob("checkpoints/*/checkpoint.json")
    assert (reached := steps_done(out)) == json.loads(state.read_text())["step"]

    processes = (command := after_more_steps(1)).processes()
    command.process.kill()
    assert f"Resuming from step {reached}." in command.finish(-9).err
    assert len(processes) >= 3 and not psutil.wait_procs(processes, timeout=60)[1]


def test_torchrun_restarts_a_killed_rank_to_the_same_losses_without_ray_or_prefect(data, tmp_path, capsys):
    call = ["train", "pretrain", "--data", str(data), "--steps", "40", *SMALL, "--set", "checkpoint_every=5"]
    call += ["--set", "lr=1e-4", "--out"]
    for name in ("ray", "prefect"):
        (tmp_path / f"{name}.py").write_text("raise ImportError('not installed')\n")
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", "--max-restarts=1"]
    on_loopback = {"GLOO_SOCKET_IFNAME": "lo", "RES_OPTIONS": "attempts:0"}  # with no question to the DNS
    command = Command([*torchrun, "-m", "crawlmill", *call, "two"], tmp_path, on_loopback)
    eventually(lambda: command.process.poll() is not None or steps_done(tmp_path / "two"))
    [rank] = [process for process in command.processes() if process.environ().get("RANK") == "1"]
    eventually(lambda: command.process.poll() is not None or steps_done(tmp_path / "two") > 10)
    rank.kill()
    out, err = command.process.communicate(timeout=900)
    assert command.process.returncode == 0 and "Resuming from step" in err, err
    assert out.count("The model is in") == 1 and "1 interruption(s)" in out

    assert main([*call, str(tmp_path / "one")]) == 0
    expected = runs.metrics(tmp_path / "one", "loss")
    assert runs.metrics(tmp_path / "two", "loss") == pytest.approx(expected, abs=1e-5)
    assert main([*call, str(tmp_path / "two")]) == 0
    assert "is up to date" in capsys.readouterr().err


def test_a_dry_run_prints_a_preset_that_gives_the_same_run(data, tmp_path, capsys):
    call = ["train", "pretrain", "--data", str(data), "--out", str(tmp_path / "out"), "--dry-run"]
    assert main([*call, "--tokens", "8k", "--set", "LR=1e-2"]) == 0
    (tmp_path / "mine.yaml").write_text(printed := capsys.readouterr().out)
    assert "epochs of" in printed and "lr: 0.01" in printed and not (tmp_path / "out").exists()
    assert main([*call, "--preset", str(tmp_path / "mine.yaml")]) == 0
    assert capsys.readouterr().out == printed


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("pretrain --data missing", "missing"),
        ("pretrain --data DATA --preset 8bb", "Did you mean '8b'"),
        ("pretrain --data DATA --set warmup=3", "Did you mean 'warmup_steps'"),
        ("pretrain --data DATA --steps 0", "steps"),
        ("pretrain --data DATA --tokens 1B", "add --yes"),
        ("pretrain --data DATA --preset 405b --steps 1 --set anneal=null --yes", "a smaller --preset"),
        ("sft --model nowhere/at/all --data bad.jsonl --offline", "nowhere/at/all"),
        ("sft --model base --data bad.jsonl", "row 2"),
        ("dpo --model base --data empty.jsonl", "row 1"),
    ],
)
def test_a_mistake_exits_with_2_before_training(data, tmp_path, monkeypatch, capsys, flags, message):
    monkeypatch.chdir(tmp_path)
    runs.write_model(tmp_path / "base")
    write_jsonl(tmp_path / "bad.jsonl", [{"prompt": "Hi", "completion": "Hello"}, {"messages": 3}])
    write_jsonl(tmp_path / "empty.jsonl", [{"prompt": "Hi", "chosen": "", "rejected": "No"}])
    assert main(["train", *flags.replace("DATA", str(data)).split(), "--out", "out"]) == 2
    assert message in capsys.readouterr().err and not (tmp_path / "out").exists()


def test_tiny_learns_more_than_word_counts_from_the_real_mirror(tmp_path):
    """The preset reads 400,000 tokens, which 400 pages hold. A small vocabulary keeps its head cheap."""
    script = shared("tools/make_snapshot.py")
    subprocess.run([sys.executable, script, tmp_path / "mirror", "--limit", "400"], check=True)
    settings = {
        "language.model": "py3langid",
        "tokenize.vocab_size": 4096,
        "tokenize.validation_fraction": 0.08,
    }
    run("latest", tmp_path / "run", mirror=tmp_path / "mirror", set=settings)

    call = ["train", "pretrain", "--preset", "tiny", "--data", str(tmp_path / "run")]
    assert main([*call, "--out", str(tmp_path / "out")]) == 0

    [stage] = json.loads((tmp_path / "out/training.json").read_text())["stages"]
    held_out = (
        pa.concat_tables(shards(tmp_path / "run", "validation"))["input_ids"].combine_chunks().flatten()
    )
    scored = held_out[: stage["settings"]["validation_tokens"]]
    assert stage["data"][0]["epochs"] < 1
    assert stage["validation"]["loss"] < entropy(np.bincount(scored)) - 0.9  # no table of counts beats this


def test_a_letter_that_the_locale_lacks_is_escaped(data, tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(written := io.BytesIO(), "ascii"))
    call = ["train", "pretrain", "--data", str(data), "--out", str(tmp_path / "out"), "--dry-run"]
    assert main([*call, "--set", "intended_use=Für Tests"]) == 0
    assert rb"F\xfcr Tests" in written.getvalue()
