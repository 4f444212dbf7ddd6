# India's 22 scheduled languages and English, with the filters of llama3.
stages:
  - url
  - opt_out
  - extract
  - language:
      model: glotlid
      keep: [as, bn, brx, doi, en, gom, gu, hi, kn, ks, mai, ml, mni, mr, ne, or, pa, sa, sat, sd, ta, te, ur]
  - robots
  - url_dedup
  - line_dedup
  - minhash
  - sites
  - domain
  - ngram_coverage
  - token_kl
  - repetition
  - gopher: {min_alpha_words: 0.75}
  - c4
  - fineweb: {max_char_dup_ratio: 0.1}
  - dirty_words
  - quality
  - pii
  - mix:
      # The square root of the millions of native speakers in India's 2011 census, which lifts the small.
      # English is below Hindi, because the largest share sets the total.
      shares:
        {hi: 23, en: 20, bn: 9.9, mr: 9.1, te: 9, ta: 8.3, gu: 7.4, ur: 7.1, kn: 6.6, or: 6.1, ml: 5.9, pa: 5.8,
         as: 3.9, mai: 3.7, sat: 2.7, ks: 2.6, ne: 1.7, sd: 1.7, doi: 1.6, gom: 1.5, mni: 1.3, brx: 1.2, sa: 0.2}
  - tokenize: {tokenizer: train, vocab_size: 65536}  # the published vocabularies cut these scripts into bytes
