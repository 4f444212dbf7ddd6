"""A mixture of experts in config.json. No torch here.

It is saved as transformers' GLM-4-MoE, which is our block once its QK norm and partial RoPE are off.
"""

from typing import Any

from training.model.shape import Experts

MODEL_TYPE, CLASS_PREFIX = "glm4_moe", "Glm4Moe"
KEYS = {
    "count": "n_routed_experts",
    "per_token": "num_experts_per_tok",
    "ffn_width": "moe_intermediate_size",
    "shared": "n_shared_experts",
    "dense_layers": "first_k_dense_replace",
    "scale": "routed_scaling_factor",
    "balance_rate": "router_bias_update_rate",  # ours: transformers never moves the bias
}
# What transformers takes for an absent key.
DEFAULTS = {
    "max_position_embeddings": 131_072,
    "num_key_value_heads": 8,
    "rms_norm_eps": 1e-5,
    "partial_rotary_factor": 0.5,
    "n_routed_experts": 128,
    "num_experts_per_tok": 8,
    "moe_intermediate_size": 1408,
    "n_shared_experts": 1,
    "first_k_dense_replace": 1,
    "routed_scaling_factor": 1.0,
    "norm_topk_prob": True,
    "n_group": 1,
    "topk_group": 1,
}


def read_experts(config: dict[str, Any]) -> dict[str, Any]:
    return {ours: config[theirs] for ours, theirs in KEYS.items() if theirs in config}


def other_feature(config: dict[str, Any], experts: Experts) -> tuple[str, str] | None:
    """The first key that asks for what we do not compute, and its name in words."""
    if config.get("use_qk_norm"):
        return "use_qk_norm", "normalised queries and keys"
    if config["n_group"] != config["topk_group"]:
        return "n_group", "routing within groups of experts"
    if bool(config["norm_topk_prob"]) != experts.normalised:
        return "norm_topk_prob", "another weighting of experts"
    return None


def experts_config(experts: Experts, width: int) -> dict[str, Any]:
    config = {theirs: getattr(experts, ours) for ours, theirs in KEYS.items()}
    if width % 8 or experts.ffn_width % 8:  # on which transformers' usual kernel would fail
        config["experts_implementation"] = "eager"
    return config | {
        "model_type": MODEL_TYPE,
        "norm_topk_prob": experts.normalised,
        "n_group": 1,
        "topk_group": 1,
        "use_qk_norm": False,
        "partial_rotary_factor": 1.0,
        "num_nextn_predict_layers": 0,
    }
