"""One step of each method on SmolLM2-135M-Instruct, with OASST's preferences and GSM8K's problems.

Its first layers stand for it where depth adds nothing: PPO shares its sampler and its ratio with GRPO.
"""

import gzip
import json
import math
import shutil

import pytest
from safetensors.torch import load_file, save_file

from tests.runs import write_jsonl
from tests.support import shared
from tests.training import runs
from tests.training.models import smol_folder
from training.config.presets import load_sample_settings
from training.launch.job import read_record
from training.model.hub_config import model_fingerprint
from training.rejection.sample import SampleRequest, sample

FEW_LAYERS = 2
ONE_STEP = {"steps": 1, "batch_size": 2, "validation_share": 0, "lr": 1e-5}


def shortest(name, folder, count):
    with gzip.open(shared(f"data/text/{name}.jsonl.gz"), "rt") as lines:
        return write_jsonl(folder / f"{name}.jsonl", map(json.loads, sorted(lines, key=len)[:count]))


def one_step(data, out, stage, base=None, **changes):
    runs.train_here(job := runs.job_for(data, out, stage, base=base or smol_folder(), **ONE_STEP | changes))
    shutil.rmtree(out / "checkpoints")
    (step,) = runs.metrics(out)
    assert step["grad_norm"] > 0 and read_record(out).stages[-1].model_fingerprint != model_fingerprint(
        job.base_folder
    )
    return step


@pytest.fixture(scope="module")
def shallow(tmp_path_factory):
    folder = tmp_path_factory.mktemp("shallow")
    for file in smol_folder().glob("*.json"):
        shutil.copyfile(file, folder / file.name)
    config = json.loads((folder / "config.json").read_text())
    (folder / "config.json").write_text(json.dumps(config | {"num_hidden_layers": FEW_LAYERS}))
    weights = load_file(smol_folder() / "model.safetensors")
    kept = {k: v for k, v in weights.items() if ".layers." not in k or int(k.split(".")[2]) < FEW_LAYERS}
    save_file(kept, folder / "model.safetensors")
    return folder


@pytest.fixture(scope="module")
def rewarded(shallow, tmp_path_factory):
    folder = tmp_path_factory.mktemp("oasst")
    pairs = shortest("oasst1_en_validation_pairs", folder, 2)
    assert one_step(pairs, folder / "reward", "reward", shallow)["loss"] == pytest.approx(math.log(2))
    return pairs, folder / "reward"


def test_rejection_sampling(rewarded, tmp_path):
    pairs, reward = rewarded
    settings = load_sample_settings(None, {"answers": 6, "answer_tokens": 24, "temperature": 0.7})
    request = SampleRequest(settings, str(smol_folder()), str(pairs), str(tmp_path / "sampled"), str(reward))

    record = sample(request, runs.CPU, print)

    assert record.pairs and record.answers["sampled"] == 12
    assert one_step(tmp_path / "sampled/chats.jsonl", tmp_path / "sft", "sft")["loss"] < 3


def test_ppo(shallow, rewarded, tmp_path):
    step = one_step(
        rewarded[0], tmp_path, "ppo", shallow, reward=rewarded[1], answer_tokens=12, temperature=0.7
    )
    assert step["ratio_gap"] < 1e-3 and abs(step["kl"]) < 1e-6 and step["value_loss"] > 0


def test_grpo(rewarded, tmp_path):
    problems = shortest("gsm8k_train", tmp_path, 2)
    step = one_step(problems, tmp_path / "out", "grpo", reward=rewarded[1], answers=3, answer_tokens=12)
    assert step["ratio_gap"] < 1e-3 and step["answers_sampled"] == 6
    assert step["reward"] == pytest.approx(step["math_score"] + step["model_score"])
