# `tiny` with a mixture of experts: a token passes through as wide a SwiGLU, of three times the weights.
base: tiny
pretrain:
  model:
    # So short a run needs a quicker bias than the default.
    experts: {count: 8, per_token: 2, ffn_width: 64, shared: 1, balance_rate: 0.01}
