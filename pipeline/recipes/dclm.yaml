# After DCLM-baseline (arXiv 2406.11794). As published, its rules spare nothing.
stages:
  - read: {keep_truncated: true}
  - url
  - extract
  - strip_urls: {spare: []}
  - language: {keep: [en], min_score: 0.65, spare_code: false}
  - gopher: {spare: []}
  - repetition: {spare: []}
  - refinedweb: {spare: []}
  - paragraph_dedup: {ngram: 13, max_seen_in_line: 0.8, max_seen: 0.8}
  - quality:
      model: mlfoundations/fasttext-oh-eli5/openhermes_reddit_eli5_vs_rw_v2_bigram_200k_train.bin
      min_score: null
  - top_fraction: {keep: 0.1}  # and not DCLM's score of 0.018112, which holds for one model and corpus
  - tokenize: {tokenizer: EleutherAI/gpt-neox-20b}
