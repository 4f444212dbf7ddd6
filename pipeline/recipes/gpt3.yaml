# After GPT-3 (arXiv 2005.14165, table 2.2 and appendices A and C).
stages:
  - read:
      sources: {webtext: [], books1: [], books2: [], wikipedia: []}  # never published: name your own
  - extract
  - language: {keep: [en], spare_code: false}  # the quality model reads only English
  - quality: {pareto_alpha: 9}
  - minhash
  - decontaminate: {action: cut, max_documents: 10}
  - mix:
      shares: {web: 60, webtext: 22, books1: 8, books2: 8, wikipedia: 3}
      max_epochs: 3.4  # as for its Wikipedia
  - tokenize: {tokenizer: gpt2}
