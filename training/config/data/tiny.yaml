# For trying things out on a CPU.
pretrain:
  model: {layers: 2, width: 64, ffn_width: 192, heads: 4, kv_heads: 2, tied: true, rope_theta: 10000}
  sequence_length: 256
  batch_tokens: 1024
  budget_tokens: 400k
  lr: 5e-3
  betas: [0.8, 0.999]  # most tokens are rare in so small a batch, so the second moment needs a long memory
  weight_decay: 0
  decay: linear
  decay_steps: 130
  checkpoint_every: 100
  validate_every: 200
  validation_tokens: 32768
sft: {lr: 3e-3, batch_size: 16, epochs: 3, sequence_length: 256}
dpo: {lr: 5e-4, batch_size: 16, epochs: 2, sequence_length: 256}
reward: {lr: 1e-3, batch_size: 16, epochs: 1, sequence_length: 256}
sample: {answers: 8, answer_tokens: 64, sequence_length: 256}
ppo: {lr: 3e-4, batch_size: 32, epochs: 2, answer_tokens: 64, sequence_length: 256, pretrain_tokens: 1024}
grpo: {lr: 3e-4, batch_size: 8, answer_tokens: 64, sequence_length: 256}
