import json
from types import SimpleNamespace

import pytest
import torch

from crawlmill.cli import main
from pipeline import kernel_checks
from tests.training import runs
from tests.training.tuning.planted import planted
from training.launch.hardware import Hardware

SMALL = ["--set=sequence_length=32", "--set=batch_tokens=64", "--set=compile=false"]


@pytest.fixture(autouse=True)
def apart(tmp_path, monkeypatch):
    monkeypatch.setenv("CRAWLMILL_KERNELS", str(tmp_path / "cache"))
    monkeypatch.setenv("OMP_NUM_THREADS", str(torch.get_num_threads()))
    monkeypatch.chdir(tmp_path)


def test_it_fills_the_cache_that_training_reads(tmp_path, capsys):
    model = str(runs.write_model(tmp_path / "model"))
    assert main(["tune", "--model", model, "--fuzz", "0", *SMALL]) == 0
    rows = [line.split() for line in capsys.readouterr().out.splitlines()]
    assert ["compiled", "off:", "needs", "compile=true"] in rows
    assert any(row[:1] + row[2:] == ["sdpa", "*", "proven"] for row in rows)
    files = {file: file.read_bytes() for file in (tmp_path / "cache").iterdir()}

    data = runs.write_counting_run(tmp_path / "data")
    job = runs.job_for(
        data, tmp_path / "out", base=model, hardware=Hardware.detect(), batch_tokens=64, steps=1
    )
    assert runs.train_here(job)[0].startswith("Kernels: attention sdpa")
    assert files == {file: file.read_bytes() for file in (tmp_path / "cache").iterdir()}

    assert main(["tune", "--model", model, "--fuzz", "0", "--fresh", *SMALL]) == 0
    assert all(file.read_bytes() != before for file, before in files.items())  # as their times differ


def test_each_distinct_mismatch_is_isolated_and_fails_the_command(tmp_path, capsys, monkeypatch):
    broken = SimpleNamespace(name="words", cases=3, mismatch="'a b' has 1 word, not 2")
    monkeypatch.setattr(kernel_checks, "check_kernels", lambda cases, seed: [broken])
    call = ["tune", "--set=model.vocab_size=320", "--out=found", "--json", *SMALL]
    with planted("wrong_last_tile"):  # which the model's width of 192 does not show
        code, results = main([*call, "--fuzz=30"]), json.loads(capsys.readouterr().out)
        for flags, is_offered in (([], False), (["--fresh"], True)):
            main([*call, "--fuzz=0", *flags])
            order = json.loads(capsys.readouterr().out)["ops"]["swiglu"]["order"]
            assert ("wrong_last_tile" in order) == is_offered
    [fault], [script] = results["fuzzing"]["faults"], (tmp_path / "found").glob("*/*.py")
    assert (code, results["mismatches"], results["curation"]) == (1, 2, [vars(broken)])
    assert (fault["op"], fault["variant"]) == ("swiglu", "wrong_last_tile") and fault["trials"] > 1
    assert str(script) in fault["diagnosis"]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--fuzz", "-1"], "--fuzz takes"),
        (["--preset", "tiyn"], "Did you mean 'tiny'"),
        (["--stage", "dpo"], "Name one with --model"),
        (["--ranks", "0"], "--ranks takes"),
        (["--set", "tensor_ranks=2"], "must divide"),
        (["--preset", "405b"], "the model needs about"),
        (["--out", __file__], "is a file"),
    ],
)
def test_mistakes_are_named(flags, message, capsys):
    assert main(["tune", *flags]) == 2 and message in capsys.readouterr().err
