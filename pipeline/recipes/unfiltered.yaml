# Every text that can be extracted: the baseline of an ablation.
stages:
  - extract
  - tokenize: {tokenizer: cl100k_base}
