"""Find a model in Hugging Face's format, and translate between its config.json and a Shape. No torch here."""

from pathlib import Path
from typing import Any

from upath import UPath

from core import storage
from core.config import user_path
from core.errors import UsageError
from core.formats.manifest import fingerprint
from core.formats.training_folder import EVENTS_FILE, METRICS_FILE
from core.models import fetch_first_from_hub, fetch_from_hub, is_hub_id
from tokenizer import sources
from training.accounts.record import MODEL_FOLDER
from training.model import hub_experts
from training.model.hub_weights import INDEX_FILE, WEIGHTS_FILE, check_weights, weight_files
from training.model.shape import RewardShape, RopeScaling, Shape

CONFIG_FILE, GENERATION_FILE = "config.json", "generation_config.json"

_KEYS = {
    "layers": "num_hidden_layers",
    "width": "hidden_size",
    "ffn_width": "intermediate_size",
    "heads": "num_attention_heads",
    "kv_heads": "num_key_value_heads",
    "head_size": "head_dim",
    "vocab_size": "vocab_size",
    "tied": "tie_word_embeddings",
    "context": "max_position_embeddings",
    "norm_eps": "rms_norm_eps",
}
_NAMES = _KEYS | {f"experts.{ours}": theirs for ours, theirs in hub_experts.KEYS.items()}
_REQUIRED = ("num_hidden_layers", "hidden_size", "intermediate_size", "num_attention_heads", "vocab_size")
# What transformers takes for an absent key. Mistral without its window is Llama.
_COMMON_DEFAULTS = {"rms_norm_eps": 1e-6, "rope_theta": 10_000.0, "tie_word_embeddings": False}
_DEFAULTS: dict[str, dict[str, Any]] = {
    "llama": {"max_position_embeddings": 2048},
    "mistral": {"max_position_embeddings": 131_072, "num_key_value_heads": 8, "sliding_window": 4096},
    hub_experts.MODEL_TYPE: hub_experts.DEFAULTS,
}
_ABSENT = {
    "attention_bias": "biases",
    "mlp_bias": "biases",
    "quantization_config": "quantised weights",
    "quantization": "quantised weights",
    "rope_interleaved": "interleaved RoPE",
}


def locate_model(name: str, offline: bool) -> Path:
    """The folder that `name` stands for: itself, a training run's model, or a hub model, fetched once."""
    path = user_path(name)
    if name and path.exists():
        return _model_in(path)
    if not is_hub_id(name) or name.count("/") > 1:
        raise UsageError(
            f"there is no model at '{name}'. Give a training run's folder, a Hugging Face model's folder, "
            "or an id such as HuggingFaceTB/SmolLM2-135M-Instruct."
        )
    folder = fetch_from_hub(name, CONFIG_FILE, offline).parent
    read_shape(folder)  # before gigabytes are downloaded
    sources.locate(name, offline)
    # A file appears only when it is whole, and each is looked for on every call.
    fetch_first_from_hub(name, (WEIGHTS_FILE, INDEX_FILE), offline, beside=[GENERATION_FILE])
    for file in weight_files(folder):
        fetch_from_hub(name, file.name, offline)
    return folder


def _model_in(path: Path) -> Path:
    if not path.is_dir():
        raise UsageError(f"{path} is a file. Name the folder that holds the model's {CONFIG_FILE}.")
    for folder in (path, path / MODEL_FOLDER):
        if (folder / CONFIG_FILE).is_file():
            return folder.resolve()
    if (path / METRICS_FILE).exists() or (path / EVENTS_FILE).exists():
        raise UsageError(f"the run in {path} has no model yet. Run its command again to finish it.")
    raise UsageError(
        f"{path} holds no {CONFIG_FILE}. Name a training run's folder or a Hugging Face model's folder."
    )


def model_fingerprint(folder: Path) -> str:
    """Checks the weights too. Defaults are left out, so that a new field of `Shape` changes none."""
    shape = read_shape(folder)
    return fingerprint(check_weights(folder, shape), shape.model_dump(mode="json", exclude_defaults=True))


def read_shape(folder: Path) -> Shape:
    """Refuses every model that `Llama` would compute differently from transformers."""
    file = folder / CONFIG_FILE
    config = storage.read_json(UPath(file))
    if not isinstance(config, dict):
        raise UsageError(f"{file} is missing, or is not a JSON object. Mend it or copy it again.")
    kind = config.get("model_type")
    if not isinstance(kind, str) or kind not in _DEFAULTS:
        raise _unsupported(file, "model_type", kind, "another architecture")
    config = _COMMON_DEFAULTS | _DEFAULTS[kind] | config
    if missing := [key for key in _REQUIRED if not config.get(key)]:
        raise UsageError(f"{file} gives no {', '.join(missing)}. Mend it or copy it again.")
    values = {ours: config.get(theirs) for ours, theirs in _KEYS.items()}
    if values["kv_heads"] is None:
        values["kv_heads"] = values["heads"]
    values |= _read_rope(file, config)
    if kind == hub_experts.MODEL_TYPE:
        values["experts"] = hub_experts.read_experts(config)
    heads = _kind_of(file, config)
    try:
        shape = heads.parse(values, "")
    except UsageError as error:
        setting, cause = str(error).removeprefix(".").split(": ", 1)
        where = f"{file}: {_NAMES.get(setting, setting)}" if setting else file
        raise UsageError(f"{where}: {cause}. Mend it or copy it again.") from None
    _refuse_other_features(file, config, shape)
    usual = shape.head_width * shape.heads == shape.width
    return shape.model_copy(update={"head_size": None}) if usual else shape


def _read_rope(file: Path, config: dict[str, Any]) -> dict[str, Any]:
    """transformers 4 has `rope_theta` and `rope_scaling`; 5 has both in `rope_parameters`."""
    rope = config.get("rope_scaling") or config.get("rope_parameters") or {}
    if not isinstance(rope, dict) or any(isinstance(value, dict) for value in rope.values()):
        raise _unsupported(file, "rope_parameters", rope, "another kind of RoPE")
    kind = rope.get("rope_type", rope.get("type", "default"))
    if kind not in ("default", "llama3"):
        raise _unsupported(file, "rope_type", kind, "another kind of RoPE")
    if (part := (config | rope).get("partial_rotary_factor")) not in (None, 1):
        raise _unsupported(file, "partial_rotary_factor", part, "RoPE on a part of each head")
    scaling = {key: rope.get(key) for key in RopeScaling.model_fields} if kind == "llama3" else None
    return {"rope_theta": (config | rope)["rope_theta"], "rope_scaling": scaling}


def _refuse_other_features(file: Path, config: dict[str, Any], shape: Shape) -> None:
    for key, feature in _ABSENT.items():
        if config.get(key):
            raise _unsupported(file, key, config[key], feature)
    if config.get("hidden_act", "silu") not in ("silu", "swish"):
        raise _unsupported(file, "hidden_act", config["hidden_act"], "another activation")
    window = config.get("sliding_window")
    if window is not None and not (isinstance(window, int) and window >= shape.context):
        raise _unsupported(file, "sliding_window", window, "a sliding window")
    if shape.experts and (other := hub_experts.other_feature(config, shape.experts)):
        raise _unsupported(file, other[0], config[other[0]], other[1])
    if config.get("auto_map"):
        raise _unsupported(file, "auto_map", config["auto_map"], "code of its own")


def _kind_of(file: Path, config: dict[str, Any]) -> type[Shape]:
    classes, labels = config.get("architectures") or [], config.get("id2label")
    if isinstance(classes, list):
        if all(str(name).endswith("ForCausalLM") for name in classes):
            return Shape
        outputs = len(labels) if isinstance(labels, dict) else config.get("num_labels")
        if outputs == 1 and all(str(name).endswith("ForSequenceClassification") for name in classes):
            return RewardShape
    raise _unsupported(file, "architectures", classes, "another head than a language or reward model's")


def locate_checked(name: str, offline: bool, reward: bool = False) -> Path:
    """The folder of a language model or, with `reward`, of a reward model."""
    folder = locate_model(name, offline)
    check_kind(folder, read_shape(folder), reward)
    return folder


def check_kind(folder: Path, shape: Shape, reward: bool) -> None:
    if shape.predicts and reward:
        raise UsageError(f"{folder} holds no reward model. `crawlmill train reward` makes one.")
    if not shape.predicts and not reward:
        raise UsageError(f"{folder} holds a reward model, which writes no text. Name a language model.")


def _unsupported(file: Path, key: str, value: Any, feature: str) -> UsageError:
    return UsageError(
        f"{file} describes a model with {feature} ({key} is {value!r:.80}). Choose a plain Llama model, "
        "such as Llama 2, Llama 3 or SmolLM2."
    )


def config_of(shape: Shape) -> dict[str, Any]:
    """RoPE is in transformers 4's keys: 5 reads them too, while 4 would ignore 5's and use base 10,000."""
    values: dict[str, Any] = shape.model_dump() | {"head_size": shape.head_width}
    config = {theirs: values[ours] for ours, theirs in _KEYS.items() if ours != "context" or shape.context}
    scaling = {"rope_type": "llama3", **values["rope_scaling"]} if shape.rope_scaling else None
    if not shape.predicts:
        config |= {"id2label": {"0": "reward"}, "label2id": {"reward": 0}}
    family = hub_experts.CLASS_PREFIX if shape.experts else "Llama"
    config["model_type"] = "llama"
    if shape.experts:
        config |= hub_experts.experts_config(shape.experts, shape.width)
    return config | {
        "architectures": [family + ("ForCausalLM" if shape.predicts else "ForSequenceClassification")],
        "hidden_act": "silu",
        "attention_bias": False,
        "mlp_bias": False,
        "rope_theta": shape.rope_theta,
        "rope_scaling": scaling,
    }
