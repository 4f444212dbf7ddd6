"""Mixtures of experts in Hugging Face's format, against transformers."""

import json

import pytest
import torch

from core.errors import UsageError
from tests.training import runs
from tests.training.mixtures import small_mixture
from tests.training.models import in_transformers, random_tokens
from tests.training.shards import byte_tokenizer
from training.model import hub_files
from training.model.hub_config import model_fingerprint, read_shape
from training.model.hub_files import load_model, save_model, stored_rows
from training.model.shape import RewardShape

TOKENS = random_tokens(2, 32)
STRETCH = {"factor": 8, "original_max_position_embeddings": 16}


def saved(model, folder):
    return runs.write_model(folder, model.shape, model)


def edited(folder, **changes):
    """`...` removes a key."""
    config = json.loads((folder / "config.json").read_text()) | changes
    (folder / "config.json").write_text(json.dumps({k: v for k, v in config.items() if v is not ...}))
    return folder


@pytest.mark.parametrize(
    "changes",
    [
        {"dense_layers": 1, "shared": 2, "balance_rate": 0.02},
        {"per_token": 1, "shared": 0},
        {"ffn_width": 7, "shape": {"tied": True, "head_size": 10, "rope_scaling": STRETCH}},
    ],
)
def test_an_export_gives_the_same_logits_in_transformers_and_reads_back(tmp_path, changes):
    model = small_mixture(**changes)
    twin, (again, _) = in_transformers(saved(model, tmp_path)), load_model(str(tmp_path), device="cpu")

    torch.testing.assert_close(twin(TOKENS).logits, model(TOKENS), atol=1e-4, rtol=0)
    assert twin.num_parameters() == model.shape.parameters
    assert again.shape == model.shape
    torch.testing.assert_close(again.state_dict(), model.state_dict(), atol=0, rtol=0)


def test_a_model_that_transformers_made_is_read(tmp_path):
    from transformers import Glm4MoeConfig, Glm4MoeForCausalLM

    torch.manual_seed(0)
    sizes = {"hidden_size": 32, "intermediate_size": 48, "moe_intermediate_size": 8, "vocab_size": 320}
    counts = {"num_hidden_layers": 2, "num_attention_heads": 8, "n_routed_experts": 12}
    config = Glm4MoeConfig(**sizes, **counts, partial_rotary_factor=1.0, initializer_range=0.2)
    twin = Glm4MoeForCausalLM(config).requires_grad_(False)
    twin.model.layers[1].mlp.gate.e_score_correction_bias.normal_(0, 0.2)
    twin.save_pretrained(tmp_path)
    byte_tokenizer().save(tmp_path)

    model, _ = load_model(str(tmp_path), device="cpu")

    torch.testing.assert_close(model(TOKENS), twin(TOKENS).logits, atol=1e-4, rtol=0)


def test_a_reward_model_scores_as_transformers_body_with_its_generic_head(tmp_path):
    from transformers import Glm4MoePreTrainedModel
    from transformers.modeling_layers import GenericForSequenceClassification

    class Glm4MoeForSequenceClassification(GenericForSequenceClassification, Glm4MoePreTrainedModel):
        pass

    folder = saved(small_mixture(RewardShape), tmp_path)
    model, _ = load_model(str(folder), device="cpu", reward=True)
    twin = Glm4MoeForSequenceClassification.from_pretrained(folder)
    torch.testing.assert_close(model(TOKENS[:1])[:, -1], twin(TOKENS[:1]).logits, atol=1e-4, rtol=0)


def test_bf16_files_keep_the_bias_exact_and_give_any_run_of_rows(tmp_path, monkeypatch):
    monkeypatch.setattr(hub_files, "SHARD_BYTES", 20_000)  # so that one block's experts are in several
    model = small_mixture()
    save_model(tmp_path, model.shape, model.state_dict().items(), byte_tokenizer(), torch.bfloat16)
    bias, stacked = "layers.0.mlp.gate.e_score_correction_bias", "layers.1.mlp.experts.up_proj.weight"

    again, _ = load_model(str(tmp_path), device="cpu", dtype=torch.bfloat16)

    assert torch.equal(again.state_dict()[bias], model.state_dict()[bias])
    for start, stop in [(0, 80), (3, 9), (15, 49), (16, 32), (79, 80)]:
        expected = model.state_dict()[stacked][start:stop].bfloat16()
        assert torch.equal(stored_rows(tmp_path)(stacked, start, stop), expected)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"use_qk_norm": True}, "normalised queries and keys"),
        ({"partial_rotary_factor": ...}, r"RoPE on a part of each head \(partial_rotary_factor is 0.5"),
        ({"n_group": 5}, "routing within groups"),
        ({"norm_topk_prob": False}, "another weighting of experts"),
        ({"num_experts_per_tok": 1}, "another weighting of experts"),
        ({"model_type": "mixtral"}, "another architecture"),
        ({"n_routed_experts": "many"}, "n_routed_experts: Input should be a valid integer"),
        ({"n_routed_experts": 4}, r"gate.weight is \(5, 64\), not \(4, 64\)"),
        ({"first_k_dense_replace": ...}, "layers.0.mlp.gate_proj.weight is missing"),
        ({"num_hidden_layers": 4096, "n_routed_experts": 4096}, "do not fit"),
    ],
)
def test_what_we_would_compute_differently_is_refused_by_name(tmp_path, changes, cause):
    with pytest.raises(UsageError, match=cause):
        model_fingerprint(edited(saved(small_mixture(), tmp_path), **changes))


def test_absent_keys_mean_what_they_do_in_transformers(tmp_path):
    from transformers import AutoConfig

    from training.model.hub_experts import DEFAULTS, KEYS

    absent = dict.fromkeys(DEFAULTS.keys() - {"partial_rotary_factor"}, ...)
    folder = edited(saved(small_mixture(shape={"heads": 8}), tmp_path), **absent)
    shape, config = read_shape(folder), AutoConfig.from_pretrained(folder)
    assert shape.experts.model_dump() == {ours: getattr(config, theirs) for ours, theirs in KEYS.items()}
    found = shape.kv_heads, shape.context, shape.norm_eps
    assert found == (config.num_key_value_heads, config.max_position_embeddings, config.rms_norm_eps)
