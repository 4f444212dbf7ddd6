# FineWeb's stages and thresholds (arXiv 2406.17557). As published, its rules spare nothing.
stages:
  - read: {keep_truncated: true}
  - url
  - extract
  - language: {keep: [en], min_score: 0.65, spare_code: false}
  - repetition: {spare: []}
  - gopher: {spare: []}
  - c4: {spare: []}
  - fineweb: {spare: []}
  - minhash: {ngram: 5, bands: 14, rows: 8, fold_numbers: true}
  - pii: {phone_numbers: false, card_numbers: false, account_numbers: false, secret_keys: false}
  - tokenize: {tokenizer: gpt2}
