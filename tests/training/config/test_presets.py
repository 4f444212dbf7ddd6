import re
from pathlib import Path

import pytest
import torch

from core.errors import UsageError
from training.config.presets import BUILT_IN, SETTINGS, load_settings, to_yaml
from training.config.rl_settings import SampleSettings
from training.config.settings import Anneal, Phase
from training.model.llama import Llama
from training.model.shape import Shape

PRESET = "base: tiny\npretrain:\n  batch_tokens: 4k\n  model:\n    kv_heads: 1\n"


@pytest.mark.parametrize(
    ("name", "vocabulary", "published"),
    [
        ("8b", 0, 8_030_261_248),
        ("70B", 0, 70_553_706_496),
        ("405b", 0, 405_853_388_800),
        ("1b", 128_256, 1_235_814_400),
        ("124m", 50_257, pytest.approx(124e6, abs=0.5e6)),
    ],
)
def test_presets_have_the_published_parameter_counts(name, vocabulary, published):
    shape = load_settings("pretrain", name, {}).model.fitting(vocabulary)
    with torch.device("meta"):
        assert sum(parameter.numel() for parameter in Llama(shape).parameters()) == published
    assert shape.parameters == published


@pytest.mark.parametrize("stage", SETTINGS)
@pytest.mark.parametrize("name", BUILT_IN)
def test_saved_settings_are_a_preset(name, stage, tmp_path):
    settings = load_settings(stage, name, {})
    (tmp_path / "saved.yaml").write_bytes(to_yaml(settings))
    assert load_settings(stage, str(tmp_path / "saved.yaml"), {}) == settings


@pytest.mark.parametrize(
    "content",
    [
        PRESET.encode(),
        PRESET.replace("\n", "\r\n\r\n").encode("utf-8-sig"),
        PRESET.upper().replace("_", "-").encode("utf-16"),
        PRESET.replace("4k", "4,000").encode(),
        PRESET.replace("4k", "4e3").encode(),
    ],
)
def test_a_file_changes_its_base_and_set_changes_the_file(content, tmp_path):
    (tmp_path / "mine.yaml").write_bytes(content)
    settings = load_settings(
        "pretrain", str(tmp_path / "mine.yaml"), {"pretrain.Model.layers": 3, "tokens": "2.5B"}
    )
    assert (settings.batch_tokens, settings.tokens) == (4000, 2_500_000_000)
    assert (settings.model.layers, settings.model.width, settings.model.kv_heads) == (3, 64, 1)


def test_a_later_length_replaces_the_files(tmp_path):
    (tmp_path / "mine.yaml").write_text("sft: {steps: 7}")
    settings = load_settings("sft", str(tmp_path / "mine.yaml"), {"epochs": 2})
    assert (settings.steps, settings.epochs) == (None, 2)


@pytest.mark.parametrize(
    ("preset", "changes", "message"),
    [
        ("125m", {}, "Did you mean '124m'"),
        ("tiny", {"warmup_step": 1}, "Did you mean 'warmup_steps'"),
        ("tiny", {"model.heads": 3}, "pretrain.model: heads (3) must be a multiple of kv_heads (2)"),
        ("tiny", {"steps": "many"}, "pretrain.steps"),
        ("tiny", {"steps": "1,5"}, "pretrain.steps"),
        ("tiny", {"steps": True}, "pretrain.steps"),
        ("tiny", {"steps": 1, "tokens": 1}, "not both"),
        ("tiny", {"lr": float("nan")}, "pretrain.lr"),
        ("tiny", {"phases": [{"after_tokens": 9}, {"after_tokens": 3}]}, "rising after_tokens"),
    ],
)
def test_a_mistake_is_named(preset, changes, message):
    with pytest.raises(UsageError, match=re.escape(message)):
        load_settings("pretrain", preset, changes)


@pytest.mark.parametrize("text", ["", "lr: 1", "pretrain: [1]", "base: mine.yaml", "base: [tiny]", "a: [b"])
def test_a_file_that_is_no_preset_is_named(text, tmp_path):
    (tmp_path / "mine.yaml").write_text(text)
    with pytest.raises(UsageError, match=r"mine\.yaml"):
        load_settings("pretrain", str(tmp_path / "mine.yaml"), {})


def test_the_manual_names_every_setting():
    manual = (Path(__file__).parents[3] / "docs" / "training-settings.md").read_text()
    names = {
        name
        for kind in (*SETTINGS.values(), SampleSettings, Shape, Phase, Anneal)
        for name in kind.model_fields
    }
    assert {name for name in names if not re.search(rf"[`.]{name}`", manual)} == set()


@pytest.mark.parametrize("stage", ["dpo", "ppo", "grpo"])
def test_fp8_is_refused_where_a_reference_would_run_without_it(stage):
    with pytest.raises(UsageError, match="leave out fp8"):
        load_settings(stage, None, {"fp8": True})
