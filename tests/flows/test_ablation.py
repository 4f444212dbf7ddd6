"""What `crawlmill ablate` refuses, and one ablation of the sample on real Ray and Prefect."""

import json
import signal
from pathlib import Path

import pytest

from crawlmill.cli import main
from flows.ablation.request import AblationRequest
from flows.hand_off import Training
from flows.request import Call
from tests.commands import CRAWLMILL, Command, eventually
from tests.runs import documents, words, write_jsonl

TWO = "--recipe unfiltered --recipe fineweb"


@pytest.fixture
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_jsonl(tmp_path / "in/a.jsonl", [words(0, 50)])
    write_jsonl(tmp_path / "held.jsonl", [words(1, 50)])
    write_jsonl(tmp_path / "in/held.jsonl", [words(2, 50)])
    Path("fields.yaml").write_text("stages:\n- decontaminate: {fields: body}\n")
    Path("own.yaml").write_text("stages:\n- decontaminate: {benchmarks: in/held.jsonl, max_documents: 9}\n")


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--recipe fineweb", "two recipes or more"),
        (f"{TWO} --recipe FineWeb", "two recipes are called fineweb"),
        (f"{TWO} --recipe finweb", "Did you mean 'fineweb'"),
        (f"{TWO} --seeds 1", "an interval needs at least two"),
        (f"{TWO} --set quality.min_score=0.5", "no 'quality' stage"),
        (f"{TWO} --set sft.lr=1", "only pretrains"),
        (f"{TWO} --set pretrain.anneal={{tokens:\t9,data:\tin}}", "may hold the held-out text"),
        (f"{TWO} --recipe fields.yaml", "held-out text could stay"),
        (f"{TWO} --eval in/held.jsonl", "two --eval files are called held.jsonl"),
        (f"{TWO} --eval absent.txt", "no file or folder"),
        (f"{TWO} --out in/out", "one arm would read another"),
        (f"{TWO} --out s3://bucket/out", "a path on this machine"),
    ],
)
def test_a_mistake_is_named_before_anything_is_written(files, capsys, flags, message):
    before = set(Path().rglob("*"))
    call = f"ablate in --offline --out out --eval held.jsonl {flags}".split(" ")
    assert main([argument.replace("\t", " ") for argument in call]) == 2
    assert message in capsys.readouterr().err
    assert set(Path().rglob("*")) == before


def test_a_runs_validation_split_is_no_neutral_text(files, capsys, sample_run):
    assert main(["ablate", "in", "--offline", "--out", "out", *TWO.split(), "--eval", str(sample_run)]) == 2
    assert "favours the recipes" in capsys.readouterr().err


def test_settings_reach_the_recipes_that_have_their_stage_and_all_get_the_first_tokenizer(files):
    call = Call(["in"], "out", overrides={"gopher.min_words": 7, "pretrain.seed": 5}, offline=True)
    request = AblationRequest.check(call, ["indic", "own.yaml"], ["held.jsonl"], Training("tiny"), 2)
    indic, own = (arm.recipe.resolved() for arm in request.arms.values())
    assert indic["gopher"]["min_words"] == 7 and "gopher" not in own
    assert (own["tokenize"]["tokenizer"], own["tokenize"]["vocab_size"]) == ("train", 65_536)
    assert own["decontaminate"]["benchmarks"] == ["in/held.jsonl", str(Path("held.jsonl").absolute())]
    assert own["decontaminate"]["max_documents"] is None
    assert list(request.seeds) == [5, 6]


def test_an_interrupted_ablation_of_the_sample_resumes(services, sample_mirror, sample_run, tmp_path, capsys):
    leaked = next(row["text"] for row in documents(sample_run) if row["language"] == "en")
    write_jsonl(tmp_path / "held.jsonl", [leaked, "Nobody has written this sentence on any of those pages."])
    quiz = [
        {"query": f"Which word follows {words(n, 9)}?", "choices": ["the", "zq"], "gold": 0} for n in range(4)
    ]
    write_jsonl(tmp_path / "quiz.jsonl", quiz)
    call = [
        CRAWLMILL,
        "ablate",
        "latest",
        "--mirror",
        sample_mirror,
        "--offline",
        "--out",
        "out",
        *TWO.split(),
    ]
    call += ["--eval", "held.jsonl", "--eval", "quiz.jsonl", "--seeds", 2, "--tokens", 3072, "--limit", 1]
    call += ["--set", "language.model=py3langid", "--set", "tokenize.vocab_size=512", "--workers", 1]
    arms, command = tmp_path / "out/arms", Command(call, tmp_path, services)
    eventually(lambda: command.process.poll() is not None or (arms / "unfiltered/seed-1").exists())
    command.process.send_signal(signal.SIGTERM)
    command.finish(130)
    assert not (tmp_path / "out/ablation.json").exists()
    resumed = Command(call, tmp_path, services).finish()

    assert "fineweb/data is up to date" in resumed.err and "unfiltered/seed-0 is up to date" in resumed.err
    assert resumed.out == (tmp_path / "out/ablation.md").read_text()
    report = json.loads((tmp_path / "out/ablation.json").read_text())
    assert report["format_version"] == 1 and report["arms"][0]["documents"] > report["arms"][1]["documents"]
    assert report["arms"][0]["overlap"][0]["items_found"] == 1
    assert not any(leaked[:200] in row["text"] for arm in arms.iterdir() for row in documents(arm / "data"))
    assert len({path.read_bytes() for path in arms.glob("*/seed-*/model/tokenizer.json")}) == 1
    stages = [json.loads(path.read_text())["stages"][0] for path in arms.glob("*/seed-*/training.json")]
    assert [(stage["parameters"], stage["tokens"]) for stage in stages] == [(report["parameters"], 3072)] * 4
    assert len({stage["model_fingerprint"] for stage in stages}) == 4

    bits, accuracy, _ = report["results"]
    assert accuracy["chance"] == 0.5
    main(["eval", "--model", str(arms / "fineweb/seed-1"), "--data", str(tmp_path / "held.jsonl"), "--json"])
    [alone] = json.loads(capsys.readouterr().out)["results"]
    assert bits["arms"]["fineweb"]["by_seed"][1] == pytest.approx(alone["value"])
