import json
import shutil
import subprocess
import sys

import huggingface_hub
import pytest
import torch
import transformers
from hypothesis import given, settings
from hypothesis import strategies as st
from safetensors.torch import load_file, save_file

from core.errors import RunError, UsageError
from tests.training.models import saved, small_model
from training.model import hub_files
from training.model.hub_config import config_of, locate_model, read_shape
from training.model.hub_weights import check_weights

MODEL = small_model()
BARE = {
    "vocab_size": 8,
    "hidden_size": 64,
    "intermediate_size": 8,
    "num_hidden_layers": 1,
    "num_attention_heads": 16,
}


def configured(folder, config):
    (folder / "config.json").write_text(json.dumps(config))
    return folder


def edit_weights(folder, changes):
    """None removes a tensor."""
    file = folder / "model.safetensors"
    tensors = load_file(file) | changes
    save_file({name: tensor.clone() for name, tensor in tensors.items() if tensor is not None}, file)


@pytest.fixture
def sharded(tmp_path, monkeypatch):
    monkeypatch.setattr(hub_files, "SHARD_BYTES", 200_000)
    return saved(MODEL, tmp_path / "sharded")


@pytest.mark.parametrize(
    "config",
    [
        {"model_type": "llama"},
        {"model_type": "mistral", "sliding_window": None},
        {
            "model_type": "llama",
            "rope_theta": 7,
            "rope_parameters": {"rope_type": "default", "rope_theta": 9},
        },
        {"model_type": "llama", "rope_theta": 7, "rope_scaling": None, "num_key_value_heads": None},
    ],
    ids=str,
)
def test_absent_keys_mean_what_they_do_in_transformers(tmp_path, config):
    shape = read_shape(configured(tmp_path, BARE | config))
    theirs = transformers.AutoConfig.from_pretrained(tmp_path)

    assert shape.rope_theta == theirs.rope_parameters["rope_theta"]
    assert (shape.kv_heads, shape.head_width) == (theirs.num_key_value_heads, theirs.head_dim)
    assert (shape.tied, shape.norm_eps) == (theirs.tie_word_embeddings, theirs.rms_norm_eps)
    assert shape.context == theirs.max_position_embeddings


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"model_type": "qwen2"}, "architecture.*qwen2"),
        ({"attention_bias": True}, "biases.*attention_bias"),
        ({"mlp_bias": True}, "biases.*mlp_bias"),
        ({"model_type": "mistral", "max_position_embeddings": 32768}, "sliding window.*4096"),
        ({"hidden_act": "gelu"}, "activation.*gelu"),
        ({"rope_scaling": {"type": "linear", "factor": 2}}, "RoPE.*linear"),
        ({"rope_parameters": {"rope_type": "yarn"}}, "RoPE.*yarn"),
        ({"rope_parameters": {"partial_rotary_factor": 0.5}}, "partial_rotary_factor"),
        ({"rope_scaling": {"rope_type": "llama3"}}, r"rope_scaling\.factor"),
        ({"quantization_config": {"bits": 4}}, "quantised"),
        ({"architectures": ["LlamaForSequenceClassification"]}, "another head"),
        ({"auto_map": {"AutoModel": "own.Model"}}, "code of its own"),
        ({"hidden_size": None}, "no hidden_size"),
        ({"num_hidden_layers": "many"}, "num_hidden_layers.*many"),
        ({"num_key_value_heads": 3}, "multiple of kv_heads"),
    ],
)
def test_other_models_are_refused_by_name(tmp_path, change, named):
    with pytest.raises(UsageError, match=rf"config\.json.*{named}"):
        read_shape(configured(tmp_path, config_of(MODEL.shape) | change))


KEYS = st.sampled_from([*config_of(MODEL.shape), "rope_parameters", "rope_type", "sliding_window", "factor"])
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.sampled_from(["", "llama3", "a: b"]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(KEYS, inner, max_size=2),
    max_leaves=3,
)


@settings(max_examples=100)
@given(changes=st.dictionaries(KEYS, VALUES, max_size=2))
def test_any_config_is_refused_or_survives_a_round_trip(tmp_path_factory, changes):
    folder = tmp_path_factory.getbasetemp() / "any-config"
    folder.mkdir(exist_ok=True)
    try:
        shape = read_shape(configured(folder, config_of(MODEL.shape) | changes))
    except UsageError as error:
        assert "config.json" in str(error)
    else:
        assert read_shape(configured(folder, config_of(shape))) == shape


def test_a_config_from_windows_is_read_and_a_broken_one_named(tmp_path):
    file = tmp_path / "config.json"
    file.write_text(json.dumps(config_of(MODEL.shape), indent=1), "utf-8-sig", newline="\r\n")
    assert read_shape(tmp_path) == MODEL.shape

    for broken in ("{", "[]", "[" * 100_000):
        file.write_text(broken)
        with pytest.raises(UsageError, match=r"config\.json.*not a JSON object"):
            read_shape(tmp_path)


@pytest.mark.parametrize(
    ("changes", "named"),
    [
        ({"lm_head.weight": None}, "lm_head.weight is missing"),
        ({"model.norm.weight": torch.ones(65)}, r"norm.weight is \(65,\), not \(64,\)"),
        ({"model.norm.weight": torch.ones(64, dtype=torch.int8)}, "quantised.*I8"),
        ({"model.layers.0.self_attn.q_proj.bias": torch.ones(64)}, "no place for.*q_proj.bias"),
    ],
)
def test_weights_that_do_not_fit_are_named(tmp_path, changes, named):
    edit_weights(saved(MODEL, tmp_path), changes)

    with pytest.raises(UsageError, match=named):
        check_weights(tmp_path, MODEL.shape)


def test_only_tensors_that_add_nothing_are_passed_over(tmp_path):
    tied = small_model(tied=True)
    fingerprint = check_weights(saved(tied, tmp_path), tied.shape)
    table = "model.layers.0.self_attn.rotary_emb.inv_freq"

    edit_weights(tmp_path, {"lm_head.weight": tied.embed_tokens.weight, table: torch.ones(8)})
    assert check_weights(tmp_path, tied.shape) == fingerprint

    edit_weights(tmp_path, {"lm_head.weight": tied.embed_tokens.weight + 1})
    with pytest.raises(UsageError, match="not the embedding"):
        check_weights(tmp_path, tied.shape)


def test_a_cut_missing_or_stray_shard_is_named(sharded):
    file = sorted(sharded.glob("*.safetensors"))[1]
    whole = file.read_bytes()
    for content in (whole[:-1], whole[:50], b"", b"version https://git-lfs.github.com/spec/v1\n"):
        file.write_bytes(content)
        with pytest.raises(UsageError, match=f"{file.name} is cut"):
            check_weights(sharded, MODEL.shape)
    file.unlink()
    with pytest.raises(UsageError, match=f"{file.name} is missing"):
        check_weights(sharded, MODEL.shape)
    (sharded / "model.safetensors.index.json").write_text('{"weight_map": {"a": "../b.safetensors"}}')
    with pytest.raises(UsageError, match="files beside it"):
        check_weights(sharded, MODEL.shape)


def test_the_fingerprint_follows_the_weights_alone(tmp_path, sharded, monkeypatch):
    monkeypatch.undo()
    assert check_weights(saved(MODEL, tmp_path / "one"), MODEL.shape) == check_weights(sharded, MODEL.shape)

    fingerprints, model = set(), small_model(vocab_size=20_000)  # too large to be read whole
    for name, row in [("norm.weight", 5), ("layers.1.mlp.up_proj.weight", 40), ("lm_head.weight", -1)] * 2:
        model.get_parameter(name)[row] += 0.001
        fingerprints.add(check_weights(saved(model, tmp_path / "one"), model.shape))
    assert len(fingerprints) == 6


def test_a_training_folder_stands_for_its_model(tmp_path):
    with pytest.raises(UsageError, match=r"holds no config\.json"):
        locate_model(str(tmp_path), offline=True)
    (tmp_path / "metrics.jsonl").touch()
    with pytest.raises(UsageError, match="no model yet"):
        locate_model(str(tmp_path), offline=True)
    with pytest.raises(UsageError, match="is a file"):
        locate_model(str(tmp_path / "metrics.jsonl"), offline=True)
    with pytest.raises(UsageError, match="no model at"):
        locate_model(str(tmp_path / "typo"), offline=True)

    model = saved(MODEL, tmp_path / "model")
    assert locate_model(str(tmp_path), offline=True) == locate_model(str(model), offline=True) == model


class Hub:
    """Stands in for the hub's client, and serves one folder."""

    def __init__(self, folder):
        self.folder, self.requests, self.fails_at = folder, [], None

    def list_repo_files(self, repo):
        self.requests.append(repo)
        return [file.name for file in self.folder.iterdir()]

    def hf_hub_download(self, repo, name, local_dir):
        self.requests.append(name)
        if name == self.fails_at:
            raise ConnectionError("cut off")
        local_dir.mkdir(parents=True, exist_ok=True)
        shutil.copy(self.folder / name, local_dir)


@pytest.fixture
def hub(sharded, tmp_path, monkeypatch):
    hub = Hub(sharded)
    (sharded / "pytorch_model.bin").touch()
    monkeypatch.setenv("CRAWLMILL_MODELS", str(tmp_path / "models"))
    for name in ("list_repo_files", "hf_hub_download"):
        monkeypatch.setattr(huggingface_hub, name, getattr(hub, name))
    return hub


def test_a_broken_off_download_is_finished_and_then_never_repeated(hub):
    shards = sorted(file.name for file in hub.folder.glob("*.safetensors"))
    hub.fails_at = shards[-1]
    with pytest.raises(RunError, match="cut off"):
        locate_model("owner/model", offline=False)
    with pytest.raises(UsageError, match=f"{shards[-1]}.*--offline"):
        locate_model("owner/model", offline=True)

    hub.fails_at = None
    folder = locate_model("owner/model", offline=False)
    assert check_weights(folder, MODEL.shape) == check_weights(hub.folder, MODEL.shape)
    assert (folder / "tokenizer.json").is_file()
    assert hub.requests.count(shards[0]) == 1
    assert "pytorch_model.bin" not in hub.requests

    hub.requests.clear()
    assert locate_model("owner/model", offline=False) == locate_model("owner/model", offline=True) == folder
    assert hub.requests == []


def test_no_weights_are_fetched_for_a_model_that_is_refused(hub):
    configured(hub.folder, config_of(MODEL.shape) | {"hidden_act": "relu"})

    with pytest.raises(UsageError, match="relu"):
        locate_model("owner/model", offline=False)
    assert hub.requests == ["owner/model", "config.json"]


def test_a_model_with_only_pickled_weights_is_refused(hub):
    (hub.folder / "model.safetensors.index.json").unlink()

    with pytest.raises(UsageError, match=r"has no model\.safetensors"):
        locate_model("owner/model", offline=False)


def test_a_model_is_checked_without_torch(sharded):
    script = (
        "import sys; from training.model.hub_config import *; folder = locate_model(sys.argv[1], True); "
        "check_weights(folder, read_shape(folder)); sys.exit('torch' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", script, sharded]).returncode == 0
