# After Llama 3 (arXiv 2407.21783, section 3.1). Thresholds that the paper leaves out are our defaults.
stages:
  - url
  - opt_out
  - extract
  - language: {keep: all}
  - robots
  - url_dedup
  - line_dedup: {max_occurrences: 6, bucket_documents: 30000000}
  - minhash
  - sites
  - domain
  - ngram_coverage
  - token_kl
  - repetition
  - gopher: {min_alpha_words: 0.75}  # punctuation counts as words, so 0.8 drops articles rich in citations
  - c4
  - fineweb: {max_char_dup_ratio: 0.1}  # as in FineWeb-2: 0.01 drops guides that repeat a subheading
  - dirty_words
  - quality
  - pii
  - mix:
      shares: {general: 0.50, math: 0.25, code: 0.17, multilingual: 0.08}
      annealing: {fraction: 0.05, shares: {general: 0.4, math: 0.3, code: 0.3}}
  - tokenize: {tokenizer: cl100k_base}
